//! Inputs of types that only some runtimes take.

use std::process::Command;

use crate::scratch::Scratch;
use crate::support::Outcome;

/// Each table's labels are scikit-learn's own predictions.
const PIPELINES: &str = r#"
import csv, numpy
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

def save(name, first, rows, labels, types, header, **settings):
    model = make_pipeline(first, DecisionTreeClassifier(random_state=0)).fit(rows, labels)
    open(name + '.onnx', 'wb').write(to_onnx(model, initial_types=types, **settings).SerializeToString())
    with open(name + '.csv', 'w') as file:
        cells = numpy.array(rows, object).reshape(len(rows), -1)
        csv.writer(file).writerows([header] + [[*row, label] for row, label in zip(cells, model.predict(rows))])

random = numpy.random.default_rng(0)
lines, loads = random.choice(['007', 'süd', 'a, "b"', 'true'], 40), random.integers(0, 9, 40)
rows = numpy.array([lines.tolist(), loads.tolist()], object).T
labels = (lines == '007') + 2 * (lines == 'süd') * (loads > 3)
both = make_column_transformer((OneHotEncoder(), [0]), remainder='passthrough')
types = [('line', StringTensorType([None, 1])), ('load', FloatTensorType([None, 1]))]
save('mixed', both, rows, labels, types, ['line', 'load', 'label'])
pairs = numpy.array([lines, random.choice(['x', 'y'], 40)]).T
save('pairs', OneHotEncoder(), pairs, 1 * (lines == '007'), [('x', StringTensorType([None, 2]))], ['a', 'b', 'label'])
notes = [' '.join(random.choice(['bad', 'fine', 'pump', 'valve'], 3)) for _ in range(40)]
states = ['broken' if 'bad' in note else 'sound' for note in notes]
save('notes', CountVectorizer(lowercase=False), notes, states, [('note', StringTensorType([None, 1]))], ['note', 'state'])
numpy.save('numbers.npy', numpy.zeros((4, 1), 'int64'))
"#;

const HALF: &str = "
import numpy, onnx.parser, onnxruntime
text = '<ir_version: 8, opset_import: [\"\": 17]> half (float16[1,5] x) => (float16[1,5] y) { y = Tanh(x) }'
onnx.save(onnx.parser.parse_model(text), 'half.onnx')
rows = numpy.random.default_rng(0).normal(size=[8, 5]).astype('f')
numpy.save('x.npy', rows)
session = onnxruntime.InferenceSession('half.onnx')
numpy.save('expected.npy', numpy.array([session.run(None, {'x': row[None].astype('e')})[0][0] for row in rows], 'f'))
";

fn python(scratch: &Scratch, script: &str) {
    Outcome::of(Command::new("python3").args(["-c", script]).current_dir(scratch.path("")))
        .exits(0);
}

#[test]
#[ignore = "needs ONNX Runtime and scikit-learn"]
fn columns_of_text_reach_a_pipeline_as_they_are() {
    let scratch = Scratch::new();
    python(&scratch, PIPELINES);
    for name in ["mixed", "pairs", "notes"] {
        let run = format!("run {name}.onnx -d {name}.csv -c onnxruntime --html r.html");
        scratch.run(&run).exits(0).prints("(40 of 40;");
    }
    scratch.run("bench mixed.onnx -c onnxruntime --repeat 2 --number 2").exits(0);
    scratch.run("run notes.onnx -d numbers.npy -c onnxruntime").exits(2).logs("takes text");
    scratch.write("new.csv", "load,line,label\n1,007,1\n2,north,0\n");
    scratch
        .run("run mixed.onnx -d new.csv -c onnxruntime")
        .exits(2)
        .logs("case 1")
        .logs("Unknown Category");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn float16_ports_carry_the_runtime_s_own_values() {
    let scratch = Scratch::new();
    python(&scratch, HALF);
    scratch.run("run half.onnx -d x.npy -c onnxruntime --save-outputs y.npy").exits(0);
    assert_eq!(scratch.array::<f32>("y.npy"), scratch.array::<f32>("expected.npy"));
    scratch.run("verify half.onnx -c onnxruntime").exits(0);
}
