//! CSV, .npy and .npz.

use super::*;
use crate::tensor::Tensor;

pub fn row(dataset: &Dataset, id: usize) -> Tensor {
    match dataset.sample(id).unwrap().0 {
        Sample::Row(tensor) => tensor,
        _ => panic!("a table holds rows"),
    }
}

fn csv(text: &str, features: usize, column: Option<&str>) -> Result<Dataset> {
    let scratch = Scratch::with_images(&[]);
    let (path, label_column) = (scratch.write("rows.csv", text), column.map(String::from));
    Dataset::open_for(&DataOptions { label_column, ..at(path) }, taking(features))
}

#[test]
fn every_form_of_a_csv_gives_the_same_cases() {
    for (text, column) in [
        ("a,b,label\n1.5,2,1\n3,-4,0\n", None),
        ("1.5,2,1\n3,-4,0", None),
        ("1.5,2,dog\n3,-4,cat", None),
        ("Label,a,b\n1,1.5,2\n0,3,-4\n", None),
        ("Pets of May;;\n\na;b;kind\r\n1,5;2;dog\r\n;;\r\n3;-4;cat\r\n", None),
        ("Pets, weighed, in May\na,b,kind\n1.5,2,dog\n3,-4,cat\n", None),
        (",a,b,y\n0,1.5,2,1.0\n1,3,-4,0.0\n", None),
        ("id,a,b,label,remark\nRex,1.5,2,1,seen\nTom,3,-4,0,\n", None),
        ("Id,a,b,Species\n1,1.5,2,dog\n2,3,-4,cat\n", None),
        ("target,a,b\n-,kg,m\n1,1.5,2\n0,3,-4\n", None),
        ("Kind,Size,Size\ntruth,a,b\n-,cm,cm\n1,1.5,2\n0,3,-4\n", None),
        ("kind,a,b\n-,kg,m\n1,1.5,2\n0,3,-4\n", Some("kind")),
        ("0,1,target\n1.5,2,1\n3,-4,0\n", None),
        ("# a b label\n1.5e+00 2 1.000e+00\n3 -4 0\n", None),
        ("a,kind,b\n1.5,1,2\n3,0,-4\n", Some("kind")),
        ("1,1.5,2\n0,3,-4\n", Some("1")),
    ] {
        let dataset = csv(text, 2, column).expect(text);
        assert_eq!(rows(&dataset), [[1.5, 2.0], [3.0, -4.0]], "{text}");
        assert_eq!(dataset.labels(&named("cat\ndog"), 0).expect(text).unwrap(), [1, 0], "{text}");
    }
}

#[test]
fn a_csv_without_labels_keeps_its_last_feature() {
    let dataset = csv("0,1,2,3\n1.5,2,True,1\n", 4, None).unwrap();
    assert_eq!(row(&dataset, 0).dequantized(None), [1.5, 2.0, 1.0, 1.0]);
    assert_eq!((dataset.len(), dataset.labels(&unnamed(2), 0).unwrap()), (1, None));
    assert_notes(&dataset, "no labels");
    // A feature is missing here, and the label must not take its place.
    for text in ["a,b,label\n1,2,1\n", "a,b,class\n1,2,1\n", "1,2,cat\n"] {
        assert_eq!(row(&csv(text, 3, None).unwrap(), 0).shape, [2], "{text}");
    }
}

#[test]
fn a_faulty_csv_is_explained() {
    for (text, column, words) in [
        ("a,b,label\n", None, "no rows"),
        ("a,b,label\n1,,0\n", None, "line 2, column 'b': the cell is empty"),
        ("1,n/a,0\n1,2,0\n", None, "line 1, column 2: 'n/a'"),
        ("a,b,label\n1,2,0\n1,2,0\n1,0\n", None, "line 4 has 2 cells"),
        ("a,b,label\n1,5,2,5,0\n1,5,2,5,0\n", None, "header on line 1 has 3 cells"),
        ("a,b,kind\n1,2,0\n", Some("knid"), "Did you mean 'kind'?"),
    ] {
        assert_fails(csv(text, 2, column), words);
    }
}

#[test]
fn arrays_of_every_type_and_order_give_the_same_cases() {
    for kind in "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8 fortran-big-endian".split(' ') {
        let dataset = Dataset::open(&at(fixture(&format!("data/cases-{kind}.npy")))).unwrap();
        let second = row(&dataset, 1);
        assert_eq!((dataset.len(), &second.shape[..]), (3, &[2, 2][..]), "{kind}");
        assert_eq!(second.dequantized(None), [4.0, 5.0, 6.0, 7.0], "{kind}");
    }
    let halves = Dataset::open(&at(fixture("data/halves.npy"))).unwrap();
    assert_eq!(rows(&halves)[0], [-1.5, 65504.0, 1.0 / 16_777_216.0, f32::INFINITY]);
}

#[test]
fn an_array_of_the_models_size_is_one_case() {
    let dataset = Dataset::open_for(&at(fixture("data/cases-u1.npy")), taking(12));
    assert_eq!(row(&dataset.unwrap(), 0).shape, [3, 2, 2]);
}

#[test]
fn labels_come_from_an_array() {
    let with = |labels: &str| DataOptions {
        labels: Some(fixture(&format!("data/{labels}.npy"))),
        ..at(fixture("data/cases-f4.npy"))
    };
    let classes = named("cat\ndog\nélan");
    for kind in ["names", "bytes", "column", "one-hot"] {
        assert_eq!(labels_of(&with(&format!("labels-{kind}")), &classes).unwrap(), [2, 0, 1]);
    }
    assert_fails(Dataset::open(&with("pickled")), "astype(str)");
    assert_fails(Dataset::open(&with("cases-f4")), "one-hot");
}

#[test]
fn an_npz_gives_its_test_set() {
    for (name, column) in [("unnamed", None), ("keras", None), ("unclear", Some("truth".into()))] {
        let options =
            DataOptions { label_column: column, ..at(fixture(&format!("data/{name}.npz"))) };
        assert_eq!(rows(&Dataset::open(&options).unwrap())[2], [8.0, 9.0, 10.0, 11.0]);
        assert_eq!(labels_of(&options, &unnamed(3)).unwrap(), [2, 0, 1]);
    }
    assert_fails(Dataset::open(&at(fixture("data/unclear.npz"))), "spectra, truth");
}

#[test]
fn false_and_true_are_a_models_classes_0_and_1() {
    let classes = Classes::with_offset(2, None, None, Some(&["0".into(), "1".into()]), 0).unwrap();
    let dataset = csv("a,b,label\n1,2,True\n3,4,False\n", 2, None).unwrap();
    assert_eq!(dataset.labels(&classes, 0).unwrap(), Some(vec![1, 0]));
}

#[test]
fn a_header_of_numbers_is_said_and_can_be_overruled() {
    let scratch = Scratch::with_images(&[]);
    let path = scratch.write("rows.csv", "0,1,2,0\n1.5,2,3,1\n4,5,6,0\n");
    let open = |header| Dataset::open(&DataOptions { header, ..at(path.clone()) }).unwrap();
    assert_notes(&open(None), "read as a header: --header no");
    assert_eq!([None, Some(true), Some(false)].map(|header| open(header).len()), [2, 2, 3]);
}

#[test]
fn a_header_from_python_2_is_read() {
    let header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }\n";
    let bytes = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header, &[7, 9]].concat();
    assert_eq!(rows(&open_as("old.npy", bytes).unwrap())[0], [7.0, 9.0]);
}
