//! Gives the target that includes it a mutator that changes one value of a JSON document. Most of
//! libFuzzer's own changes break the syntax, and so never reach the code that uses the values.

use fastrand::Rng;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut random = Rng::with_seed(seed.into());
    if random.u8(..4) != 0
        && let Ok(mut document) = serde_json::from_slice(&bytes[..size])
    {
        change(&mut document, &mut random);
        let text = document.to_string();
        if text.len() <= most {
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            return text.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(bytes, size, most)
});

fn change(value: &mut Value, random: &mut Rng) {
    let mut one_of =
        |values: Value| values[random.usize(..values.as_array().unwrap().len())].clone();
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = one_of(json!([0.0, -1.0, 0.5, 1.0, 2.0, 5e-324, 3e38, 1e308, -1e308, null]));
        }
        Value::Number(_) => {
            *value = one_of(json!([0, 1, 2, 3, 9, 10, -1, 1 << 20, u32::MAX, u64::MAX, null]));
        }
        Value::String(_) => *value = one_of(json!(["", "a", "é\u{1b}<\n", "0", "1/0", null])),
        Value::Null => *value = one_of(json!([0, 1.5, "a", true, [], [0], {}])),
        Value::Bool(flag) => *flag = !*flag,
        Value::Array(items) if !items.is_empty() => {
            let at = random.usize(..items.len());
            match random.u8(..12) {
                0 => items.clear(),
                1 => drop(items.remove(at)),
                2 => items.push(items[at].clone()),
                3 => items.swap(0, at),
                _ => change(&mut items[at], random),
            }
        }
        Value::Object(fields) if !fields.is_empty() => {
            let key = random.choice(fields.keys()).unwrap().clone();
            match random.u8(..20) {
                0 => drop(fields.shift_remove(&key)),
                1 => fields[&key] = Value::Null,
                _ => change(&mut fields[&key], random),
            }
        }
        _ => {}
    }
}
