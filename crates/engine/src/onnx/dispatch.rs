//! Gives each node to the code for its operator, or else to tract.

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, tensor0};

use super::delegate::evaluate;
use super::importer::{Folded, Importer, one};
use super::operators::{elementwise, sequences};
use super::value::Value;
use crate::model::onnx::graph::{self, optional_input};
use crate::model::onnx::weights;
use crate::ops::folding;

impl<'a> Importer<'a> {
    /// A value for each output that the node names, or for the first few if no step reads the rest.
    pub fn compute(&mut self, node: &'a NodeProto) -> Result<Vec<Value>> {
        if let Some(results) = self.at_load(node)? {
            return Ok(results);
        }
        let inputs: Vec<_> =
            graph::reads(node).into_iter().map(|name| self.value(name)).try_collect()?;
        let folded = match inputs.iter().all(|input| input.wire().is_none()) {
            true => {
                let read = inputs.iter().map(|input| folding::product(input.shape()));
                self.allowance.spend(read.fold(folding::SET_UP_WORK, u64::saturating_add))?;
                self.fold_constants(node)?
            }
            false => self.fold(node)?,
        };
        folded.map_or_else(|| self.delegate(node), Ok)
    }

    /// The operators that may leave nothing for an inference to do, whatever their inputs.
    fn at_load(&mut self, node: &'a NodeProto) -> Folded {
        match node.op_type.as_str() {
            "Constant" => {
                let Some(value) = node.get_attr_opt("value")? else { return Ok(None) };
                ensure!(!weights::is_four_bit(value), "only an initializer can have four bits");
                Ok(Some(vec![Value::Constant(weights::load(value, self.path)?.into())]))
            }
            "Identity" | "ZipMap" => Ok(Some(vec![
                self.tensor_or_sequence(optional_input(node, 0).unwrap_or_default())?,
            ])),
            "Dropout" => self.dropout(node),
            "Shape" => self.shape_of(node),
            "Range" => self.range(node),
            "Transpose" => self.transpose(node),
            "DequantizeLinear" => self.dequantize_weights(node),
            operator if sequences::OPERATORS.contains(&operator) => self.sequence_operator(node),
            _ => Ok(None),
        }
    }

    /// Runs our operator on constants, once, in a model of its own.
    fn fold_constants(&mut self, node: &'a NodeProto) -> Folded {
        let (model, outlets) = self.apart(|importer| {
            let Some(results) = importer.fold(node)? else { return Ok(None) };
            let outlet = |result| Ok(importer.materialized(result)?.outlet);
            results.iter().map(outlet).collect::<Result<Vec<_>>>().map(Some)
        })?;
        outlets.map(|outlets| evaluate(model.with_output_outlets(&outlets)?)).transpose()
    }

    fn fold(&mut self, node: &'a NodeProto) -> Folded {
        let operator = node.op_type.as_str();
        let Some(first) = self.optional(node, 0)? else { return Ok(None) };
        if operator == "Concat" {
            return self.concat(node);
        }
        if first.shape().contains(&0) || !first.datum_type().is_copy() {
            return Ok(None);
        }
        if elementwise::is_elementwise(operator) {
            return self.elementwise(node);
        }
        let x = &self.computed(&first)?;
        match operator {
            "Cast" | "CastLike" => self.convert(node, x),
            "QuantizeLinear" => self.quantize(node, x),
            "DequantizeLinear" => self.dequantize(node, x),
            "DynamicQuantizeLinear" => self.quantize_dynamically(node, x),
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => self.reshape(node, x),
            "Split" => self.split(node, x),
            "Slice" => self.slice(node, x),
            "Gather" => self.gather_position(node, x),
            "Pad" => self.pad(node, x),
            "Resize" | "Upsample" => self.resize(node, x),
            "Equal" if x.datum_type == DatumType::Bool => {
                let differ = self.apply("Xor", &[first, self.input(node, 1)?], Vec::new())?;
                one(self.apply("Not", &[Value::Computed(differ)], Vec::new())?)
            }
            "IsInf" => self.is_infinite(node, x),
            "IsNaN" => one(self.map_reals(x, "IsNaN", DatumType::Bool, |x| f64::from(x.is_nan()))?),
            "ConvTranspose" => self.transposed_convolution(node, x),
            "OneHot" => self.one_hot(node, x),
            "Conv" => self.convolution(node, x),
            "ConvInteger" | "MatMulInteger" => self.multiply_integers(node, x),
            "Gemm" | "MatMul" => self.matrix_product(node, x),
            "FusedMatMul" => self.fused_product(node, x),
            "BatchNormalization" => self.batch_normalization(node, x),
            "MaxPool" | "AveragePool" => self.pool(node, x),
            "GlobalMaxPool" | "GlobalAveragePool" | "ReduceMean" | "ReduceSum" | "ReduceL1"
            | "ReduceL2" | "ReduceLogSum" | "ReduceSumSquare" => self.reduce(node, x),
            "ReduceLogSumExp" | "ReduceMax" | "ReduceMin" => self.reduce_rows(node, x),
            "LayerNormalization"
            | "InstanceNormalization"
            | "GroupNormalization"
            | "MeanVarianceNormalization" => self.normalize(node, x),
            "LpNormalization" => self.normalize_length(node, x),
            "LRN" => self.normalize_locally(node, x),
            "Softmax" => self.softmax(node, x),
            "LogSoftmax" => self.log_softmax(node, x),
            "LSTM" | "GRU" | "RNN" => self.recurrence(node, x),
            "Attention" | "MultiHeadAttention" => self.attention(node, x),
            "EmbedLayerNormalization" => self.embed(node, x),
            "ArrayFeatureExtractor" | "CDist" | "Imputer" | "Normalizer" | "Scaler" => {
                self.features(node, x)
            }
            "FeatureVectorizer" => self.join_features(node, x),
            "LabelEncoder" => self.encode_labels(node, x),
            "OneHotEncoder" => self.encode_one_hot(node, x),
            "LinearClassifier" | "SVMClassifier" | "TreeEnsembleClassifier" => {
                self.classifier(node, x)
            }
            "LinearRegressor" | "SVMRegressor" | "TreeEnsembleRegressor" => self.regressor(node, x),
            _ => Ok(None),
        }
    }

    /// Dropout does nothing, unless it is told to train.
    fn dropout(&mut self, node: &NodeProto) -> Folded {
        if optional_input(node, 2).is_some() {
            let trains: bool = self.constant_input(node, 2)?.cast_to_scalar()?;
            ensure!(!trains, "it is in training mode: export the model for inference");
        }
        let x = self.input(node, 0)?;
        let mut results = vec![x.clone()];
        if node.output.get(1).is_some_and(|mask| self.is_read(mask)) {
            results
                .push(Value::Constant(tensor0(true).broadcast_scalar_to_shape(x.shape())?.into()));
        }
        Ok(Some(results))
    }
}
