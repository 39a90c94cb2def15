//! Imports TFLite models.
