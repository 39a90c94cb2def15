//! Which column of a table holds the labels. The model gives its three features as its scores.

use itertools::Itertools;

use prost::Message;
use tract_onnx::pb::{ModelProto, TensorProto};

use crate::scratch::Scratch;

const RUN: &str = "run models/echo.onnx -d t.csv --require-correct";

/// Twelve cases, whose `kind` is the place of the largest of `a`, `b` and `level`. Each of the
/// `columns` is one of those, with another heading after a colon.
fn table(columns: &str, levels: usize) -> Scratch {
    let columns = columns.split(',').map(|one| one.split_once(':').unwrap_or((one, one)));
    let row = |case: usize| {
        let (kind, level) = (case % 3, 1 + case / 3 % levels);
        let value = |place| if place == kind { 7.5 } else { -0.5 };
        let mut cells = columns.clone().map(|(column, _)| match column {
            "a" => value(0).to_string(),
            "b" => value(1).to_string(),
            "level" => level.to_string(),
            "kind" => kind.to_string(),
            _ => (100 + case).to_string(),
        });
        cells.join(",")
    };
    let (scratch, header) = (Scratch::new(), columns.clone().map(|(_, name)| name).join(","));
    scratch.write("t.csv", format!("{header}\n{}", (0..12).map(row).join("\n")));
    scratch
}

#[test]
fn two_columns_that_fit_stop_the_run_until_one_is_chosen() {
    for (columns, labels) in [
        ("a,b,level:class,kind", "kind"),
        ("a,b,kind,level:category", "kind"),
        ("kind:Won,a,b,level", "Won"),
        ("a,kind,b,level", "kind"),
        ("a,b,level:label,kind:target", "target"),
    ] {
        let (scratch, choice) = (table(columns, 3), format!("--label-column {labels}"));
        scratch.run(RUN).exits(2).logs("could each hold the labels").logs(&choice);
        scratch.run(&format!("{RUN} {choice}")).exits(0);
    }
}

#[test]
fn labels_that_show_fewer_classes_than_the_last_column_are_not_overlooked() {
    for (header, kinds) in [("Won,a,b,level", 2), ("a,Won,b,level", 2), ("Won,a,b,level", 1)] {
        let row = |case: usize| {
            let (kind, level) = (case % kinds, case / 2 % 3);
            let (a, b) = if kind == 0 { (7.5, -0.5) } else { (-0.5, 7.5) };
            let start = if header.starts_with('a') { [a, kind as f64] } else { [kind as f64, a] };
            format!("{},{b},{level}", start.iter().join(","))
        };
        let scratch = Scratch::new();
        scratch.write("t.csv", format!("{header}\n{}", (0..12).map(row).join("\n")));
        scratch.run(RUN).exits(2).logs("could each hold the labels").logs("--label-column Won");
        scratch.run(&format!("{RUN} --label-column Won")).exits(0);
    }
}

#[test]
fn a_plain_heading_or_the_only_column_that_fits_needs_no_flag() {
    for (columns, levels) in [
        ("kind:label,a,b,level", 3),
        ("a,b,level:class,kind:target", 3),
        ("a,b,level,kind:y", 3),
        ("a,b,level,kind", 2),
        ("a,b,level,kind:class", 2),
    ] {
        table(columns, levels).run(RUN).exits(0).logs("in the file's order: a, b, ");
    }
}

#[test]
fn a_feature_is_not_dropped_as_labels_beside_a_labels_file() {
    let scratch = table("serial,level,a,b", 3);
    scratch.write("y.txt", "0\n1\n2\n".repeat(4));
    scratch.run(&format!("{RUN} -l y.txt")).exits(2).logs("a column too many");
}

#[test]
fn features_in_another_order_than_the_models_give_no_figure() {
    let scratch = Scratch::new();
    // Class 0 is for rows whose first value is more than twice the second.
    let mut model = ModelProto::decode(&scratch.bytes("models/echo.onnx")[..]).unwrap();
    let graph = model.graph.as_mut().unwrap();
    let float_data = vec![1., 0., 0., -2., 0., 0., 0., 0., -1.];
    graph.initializer.push(TensorProto {
        name: "w".into(),
        dims: vec![3, 3],
        data_type: 1,
        float_data,
        ..Default::default()
    });
    graph.node[0].op_type = "MatMul".into();
    graph.node[0].input.push("w".into());
    scratch.write("m.onnx", model.encode_to_vec());
    let rows = ["0.5,3.5,9.5,0", "1.25,1.5,9.5,1"].repeat(30).join("\n");
    scratch.write("t.csv", format!("b,a,c,label\n{rows}"));
    scratch
        .run("run m.onnx -d t.csv")
        .exits(2)
        .logs("30 of 60 rows right")
        .logs("in the order 2, 1, 3");
    // No order explains labels that do not follow the features.
    let rows = (0..60).map(|case| format!("7.5,0.5,0.5,{}", case % 3)).join("\n");
    scratch.write("t.csv", format!("a,b,c,label\n{rows}"));
    scratch.run(RUN).exits(1);
}
