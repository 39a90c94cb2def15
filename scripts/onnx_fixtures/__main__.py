"""Writes tests/fixtures/onnx/: small models, each with an input and ONNX Runtime's output for it.

Usage: python scripts/onnx_fixtures    (needs onnx, onnxruntime, scikit-learn and skl2onnx)
"""

import logging
import shutil

import interfaces
import networks
import operators
import tables
from graph import FOLDER

logging.disable(logging.WARNING)
shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir(parents=True)
for module in operators, tables, networks, interfaces:
    module.write()
