//! Tables whose labels are joined by id or spread over columns, and cases with several labels.

use super::*;

/// Opens `features` for a model of two features and three classes.
fn table(features: &str, labels: Option<&str>) -> Result<Dataset> {
    let scratch = Scratch::with_images(&[]);
    let labels = labels.map(|labels| scratch.write("y.csv", labels));
    let options = DataOptions { labels, ..at(scratch.write("x.csv", features)) };
    Dataset::open_for(&options, ModelNeeds { outputs: Some(3), ..taking(2) })
}

fn trees() -> Classes {
    named("ash\nelm\nholm oak")
}

#[track_caller]
fn assert_cases(features: &str, labels: Option<&str>) {
    let dataset = table(features, labels).expect(features);
    assert_eq!(rows(&dataset), [[1.5, 2.0], [3.0, 4.0], [5.0, 6.0]], "{features}");
    let found = dataset.labels(&trees(), 0).expect(features);
    assert_eq!(found.unwrap(), [2, 0, 1], "{features} {labels:?}");
}

#[test]
fn labels_follow_their_ids() {
    for (features, labels) in [
        ("id,a,b\n7,1.5,2\n3,3,4\n5,5,6\n", "id,label\n3,0\n5,1\n7,2\n9,0\n"),
        ("a,b,Sample ID\n1.5,2,x\n3,4,y\n5,6,z\n", "kind;sample id\nelm;z\nash;y\nholm oak;x\n"),
        ("tree,a,b\n11,1.5,2\n12,3,4\n10,5,6\n", "tree,target\n10,1\n11,2\n12,0\n"),
        (",a,b\n8,1.5,2\n2,3,4\n4,5,6\n", ",0\n2,0\n4,1\n8,2\n"),
        (",a,b\n0,1.5,2\n1,3,4\n0,5,6\n", ",0\n0,2\n1,0\n0,1\n"),
        ("id,a,b\n2,1.5,2\n0,3,4\n1,5,6\n", "0,0\n1,1\n2,2\n"),
        ("id,a,b\n2,1.5,2\n0,3,4\n1,5,6\n", "1,1\n0,0\n2,2\n"),
        ("id,a,b\n2,1.5,2\n0,3,4\n1,5,6\n", "Tree,Truth\nid,label\n1,1\n0,0\n2,2\n"),
        (",id,a,b\n0,7,1.5,2\n1,3,3,4\n2,5,5,6\n", ",tree_id,label\n0,3,0\n1,5,1\n2,7,2\n"),
        ("index,id,a,b\n0,7,1.5,2\n1,3,3,4\n2,5,5,6\n", "index,id,label\n0,3,0\n1,5,1\n2,7,2\n"),
        ("id,a,b\n-,kg,m\n7,1.5,2\n3,3,4\n5,5,6\n", "id,label\n3,0\n5,1\n7,2\n"),
        ("1.5,2\n3,4\n5,6\n", ",0\n0,2\n1,0\n2,1\n"),
        ("1.5,2\n3,4\n5,6\n", "0\nholm oak\nash\nelm\n"),
    ] {
        assert_cases(features, Some(labels));
    }
    let shuffled = "id,a,b\n1,1,1\n0,1,1\n";
    assert_fails(table(shuffled, Some(",0\n0,2\n1,0\n")), "only row numbers");
    assert_fails(table(shuffled, Some("tree_id,label\n1,2\n2,0\n")), "no line has the id '0'");
    let features = "id,a,b\n1,1,1\n2,1,1\n";
    assert_fails(table(features, Some("id,label\n1,0\n3,0\n")), "no line has the id '2'");
    assert_fails(
        table(features, Some("id,label\n1,0\n2,0\n1,1\n")),
        "lines 2 and 4 both have the id '1'",
    );
}

#[test]
fn shuffled_labels_are_joined_back() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let mut rows = (0..30).map(|id| (id * 7, random.usize(..3))).collect_vec();
        let labels = rows.iter().map(|(id, label)| format!("{id},{label}\n")).join("");
        random.shuffle(&mut rows);
        let features = rows.iter().map(|(id, _)| format!("0.5,{id},1\n")).join("");
        let dataset =
            table(&format!("a,id,b\n{features}"), Some(&format!("id,class\n{labels}"))).unwrap();
        let labels = rows.iter().map(|row| row.1).collect();
        assert_eq!(dataset.labels(&trees(), 0).unwrap(), Some(labels));
    }
}

#[test]
fn the_labels_are_found_wherever_they_stand() {
    for features in [
        "target,a,b\n2,1.5,2\n0,3,4\n1,5,6\n",
        "a,Class,b\n1.5,2,2\n3,0,4\n5,1,6\n",
        "class,b,target\n1.5,2,2\n3,4,0\n5,6,1\n",
        "x,y,kind\n1.5,2,2\n3,4,0\n5,6,1\n",
        "y_true,a,b\n2,1.5,2\n0,3,4\n1,5,6\n",
        "holm oak,1.5,2\nash,3,4\nelm,5,6\n",
        "0,1,2\n1.5,2,2\n3,4,0\n5,6,1\n",
        "elm,holm oak,ash,a,b\n0,1,0,1.5,2\n0,0,1,3,4\n1,0,0,5,6\n",
        "a,label_ash,label_elm,label_holm oak,b\n1.5,False,False,True,2\n3,True,False,False,4\n5,False,True,False,6\n",
        "1.5,2,0,0,1\n3,4,1,0,0\n5,6,0,1,0\n",
    ] {
        assert_cases(features, None);
    }
    let label_first = (0..12).map(|row| format!("{},9,0\n", row % 3)).join("");
    assert_fails(table(&label_first, None), "--label-column 1");
}

#[test]
fn one_hot_columns_are_labels() {
    let features = "1.5,2\n3,4\n5,6\n";
    for labels in [
        "0,0,1\n1,0,0\n0,1,0\n",
        "0 0 1\n1 0 0\n0 1 0\n",
        "0,1,2\n0,0,1\n1,0,0\n0,1,0\n",
        "Holm_Oak,ash,elm\n1.0,0.0,0.0\n0.0,1.0,0.0\n0.0,0.0,1.0\n",
        "id,elm,ash,holm oak\n1,0,0,1\n2,0,1,0\n3,1,0,0\n",
    ] {
        assert_cases(features, Some(labels));
    }
    let resolved = |labels| table(features, Some(labels))?.labels(&trees(), 0);
    assert_fails(resolved("ash,elm,fir\n0,0,1\n1,0,0\n0,1,0\n"), "'fir' is not among");
    assert_fails(resolved("id,ash,elm,holm oak\n1,0,0,1\n2,n/a,0,0\n3,0,1,0\n"), "line 3: 'n/a'");
    assert_fails(resolved("2,0\n0,1\n1,2\n"), "nor the next row number");
    assert_fails(resolved("0,0,1\n0,0,0\n0,1,0\n"), "line 2: no column holds a 1");
}

#[test]
fn several_labels_come_as_columns_or_as_lists() {
    let scratch = Scratch::with_images(&["a.png", "b.png", "c.png"]);
    let lines = r#"{"file_name": "a.png", "labels": [2, 0]}
        {"file_name": "b.png", "labels": []}
        {"file_name": "c.png", "labels": [1]}"#;
    for (name, labels) in [
        ("y.csv", "file,elm,ash,holm oak\na.png,0,1,1\nb.png,0,0,0\nc.png,1,0,0\n"),
        ("y.csv", "1,0,1\n0,0,0\n0,1,0\n"),
        ("y.csv", "file,labels\na.png,holm oak;ash\nb.png,\nc.png,elm\n"),
        ("y.csv", "file,labels\na.png,\"['ash', 'holm oak']\"\nb.png,[]\nc.png,['elm']\n"),
        ("y.txt", "a.png 0 2\nb.png\nc.png 1\n"),
        ("y.txt", "a.png ash holm_oak\nb.png\nc.png elm\n"),
        ("y.jsonl", lines),
    ] {
        let options =
            DataOptions { labels: Some(scratch.write(name, labels)), ..scratch.options() };
        assert_fails(labels_of(&options, &trees()), "--multi-label");
        let model = ModelNeeds { multi_label: true, ..ModelNeeds::default() };
        let dataset = Dataset::open_for(&options, model).unwrap();
        let found = dataset.ground_truth(&trees(), 0, &mut vec![]).expect(labels);
        assert_eq!(found, Some(GroundTruth::Sets(vec![vec![0, 2], vec![], vec![1]])), "{labels}");
    }
}

#[test]
fn a_folder_may_hold_its_own_labels() {
    let export = r#"{"files": [
        {"path": "c.png", "category": "training", "label": {"type": "label", "label": "elm"}},
        {"path": "b.png", "category": "testing", "label": {"type": "label", "label": "holm oak"}},
        {"path": "a.png", "category": "testing", "label": {"type": "label", "label": "ash"}}]}"#;
    for (name, content) in [
        (
            "metadata.jsonl",
            "{\"file_name\": \"b.png\", \"label\": 2}\n{\"label\": \"ash\", \"file_name\": \"a.png\"}",
        ),
        ("metadata.csv", "file_name,width,label\nb.png,4,holm oak\na.png,4,ash\n"),
        ("y_labels.csv", "b.png,3,2\na.png,3,0\n"),
        ("metadata.csv", "file_name,width,label\n-,px,-\nb.png,4,holm oak\na.png,4,ash\n"),
        ("info.labels", export),
        ("info.labels", &export.replacen("testing", "Testing ", 1)),
    ] {
        let scratch = Scratch::with_images(&["a.png", "b.png"]);
        if name == "info.labels" {
            scratch.write("data/c.png", "for training");
        }
        let path = scratch.write(&format!("data/{name}"), content);
        let dataset = Dataset::open(&scratch.options()).expect(name);
        assert_eq!(names_of(&dataset), ["b.png", "a.png"]);
        assert_eq!(dataset.labels(&trees(), 0).unwrap().unwrap(), [2, 0]);
        assert!(dataset.files().contains(&path));
    }
    for (name, content, cause) in [
        ("info.labels", &*export.replacen("testing", "tseting", 1), "'b.png' has the category"),
        ("y_labels.csv", "a.png,3,0\nb.png,3,7\nc.png,3,1\n", "line 2"),
    ] {
        let scratch = Scratch::with_images(&["a.png", "b.png", "c.png"]);
        scratch.write(&format!("data/{name}"), content);
        assert_fails(labels_of(&scratch.options(), &trees()), cause);
    }
    let captioned = Scratch::with_images(&["elm/a.png"]);
    captioned.write("data/metadata.csv", "file_name,text\nelm/a.png,a tree\n");
    assert_eq!(labels_of(&captioned.options(), &trees()).unwrap(), [1]);
}

#[test]
fn the_models_names_choose_and_order_the_features() {
    let scratch = Scratch::with_images(&[]);
    let feature_names = Some(vec!["girth".into(), "height".into()]);
    let model = ModelNeeds { feature_names, ..taking(2) };
    let path = scratch.write("x.csv", "height,age,label,girth\n20,90,1,3\n");
    let dataset = Dataset::open_for(&at(path), model).unwrap();
    assert_eq!(dataset.label_column(), Some(("label".into(), false)));
    assert_eq!(rows(&dataset), [[3.0, 20.0]]);
}
