//! A Parquet file's columns, with what Hugging Face and pandas state about them.

use itertools::Itertools;
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use crate::dataset::records::cells::{Column, Kind};
use crate::tensor::ElementType;

/// What writers call the levels that a list adds to a column's path.
const LIST_LEVELS: [&str; 6] = ["list", "element", "item", "array", "bag", "array_element"];

pub fn columns(file: &FileMetaData) -> Vec<Column> {
    let stated = |key: &str| -> Value {
        let pair = file.key_value_metadata().into_iter().flatten().find(|pair| pair.key == key);
        pair.and_then(|pair| serde_json::from_str(pair.value.as_ref()?).ok()).unwrap_or_default()
    };
    let (hugging_face, pandas) = (stated("huggingface"), stated("pandas"));
    let column = |leaf: &ColumnDescriptor| {
        let is_list = leaf.max_rep_level() > 0;
        let is_named = |(at, part): &(usize, &String)| {
            *at == 0 || !is_list || !LIST_LEVELS.contains(&part.as_str())
        };
        let path =
            leaf.path().parts().iter().enumerate().filter(is_named).map(|it| it.1).collect_vec();
        let feature =
            path.iter().fold(&hugging_face["info"]["features"], |outer, part| listed(&outer[part]));
        let class = |name: &Value| name.as_str().map_or(name.to_string(), |it| it.trim().into());
        let classes = feature["names"].as_array().map(|names| names.iter().map(class).collect());
        let (name, kind) = (path.iter().join("."), kind(leaf));
        let is_index =
            pandas["index_columns"].as_array().into_iter().flatten().any(|it| *it == name);
        let classes = classes.filter(|_| matches!(kind, Kind::Number(_)));
        Column { classes, is_index, ..Column::new(name, kind, is_list) }
    };
    file.schema_descr().columns().iter().map(|leaf| column(leaf)).collect()
}

/// What a Hugging Face feature is a list of, or else itself.
fn listed(feature: &Value) -> &Value {
    feature.get(0).or(feature.get("feature")).map_or(feature, listed)
}

pub fn is_decimal(leaf: &ColumnDescriptor) -> bool {
    leaf.converted_type() == ConvertedType::DECIMAL
}

pub fn kind(leaf: &ColumnDescriptor) -> Kind {
    use ConvertedType as Converted;
    Kind::Number(match (leaf.physical_type(), leaf.converted_type(), leaf.logical_type_ref()) {
        (Type::INT32 | Type::INT64 | Type::FIXED_LEN_BYTE_ARRAY, Converted::DECIMAL, _) => {
            ElementType::Float64
        }
        (Type::FIXED_LEN_BYTE_ARRAY, _, Some(LogicalType::Float16)) | (Type::FLOAT, ..) => {
            ElementType::Float32
        }
        (Type::DOUBLE, ..) => ElementType::Float64,
        (Type::BOOLEAN, ..) | (Type::INT32, Converted::UINT_8, _) => ElementType::Uint8,
        (Type::INT32, Converted::INT_8, _) => ElementType::Int8,
        (Type::INT32, Converted::INT_16, _) => ElementType::Int16,
        (Type::INT32, Converted::UINT_16, _) => ElementType::Uint16,
        (Type::INT32, Converted::INT_32, _) | (Type::INT32, Converted::NONE, None) => {
            ElementType::Int32
        }
        (Type::INT32, Converted::UINT_32, _)
        | (Type::INT64, Converted::INT_64 | Converted::UINT_64, _)
        | (Type::INT64, Converted::NONE, None) => ElementType::Int64,
        (Type::BYTE_ARRAY, Converted::UTF8 | Converted::ENUM | Converted::JSON, _) => {
            return Kind::Text;
        }
        (Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY, Converted::NONE, None) => {
            return Kind::Binary;
        }
        _ => return Kind::Other,
    })
}
