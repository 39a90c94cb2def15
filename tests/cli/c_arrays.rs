//! Models that are arrays in C source.

use itertools::Itertools;

use crate::scratch::Scratch;

const MODEL: &str = "testdata/digits-int8.tflite";

/// The bytes in lines of twelve, each as `write` spells it.
fn listed(bytes: &[u8], write: impl Fn(u8) -> String) -> String {
    bytes.chunks(12).map(|line| line.iter().map(|&byte| write(byte)).join(", ")).join(",\n  ")
}

fn hexadecimal(bytes: &[u8]) -> String {
    listed(bytes, |byte| format!("{byte:#04x}"))
}

fn as_xxd_writes(bytes: &[u8]) -> String {
    let list = hexadecimal(bytes);
    format!("unsigned char m[] = {{\n  {list}\n}};\nunsigned int m_len = {};\n", bytes.len())
}

fn hash_of(scratch: &Scratch, model: &str) -> String {
    scratch.run(&format!("run {model} -d testdata/digits -i 2 --json r.json")).exits(0);
    scratch.json("r.json")["model"]["sha256"].as_str().unwrap().into()
}

#[test]
fn every_way_to_write_the_array_gives_the_model() {
    let scratch = Scratch::new();
    let bytes = &scratch.bytes(MODEL);
    let (list, length) = (hexadecimal(bytes), bytes.len());
    let word = |four: &[u8]| format!("{:#x}UL", u32::from_le_bytes(four.try_into().unwrap()));
    let strings = |write: fn(u8) -> String| {
        bytes
            .chunks(20)
            .map(|line| format!("\"{}\"", line.iter().copied().map(write).join("")))
            .join("\n")
    };
    let plain = |byte: u8| match byte {
        b'A'..=b'Z' | b'/' | b'*' | b'{' | b'\'' => char::from(byte).into(),
        b'\n' => "\\n".into(),
        b'"' => "\\\"".into(),
        _ => format!("\\{byte:03o}"),
    };
    let sources = [
        as_xxd_writes(bytes),
        as_xxd_writes(bytes).to_uppercase().replace('\n', "\r\n"),
        format!("  {list}\n"),
        format!(
            "#include <cstdint>\n\n#include \"m.h\"\n\nconst unsigned int g_size = {length};\n\
             alignas(16) const unsigned char g_data[] = {{{},}};",
            bytes.iter().map(|byte| format!("{byte:#x}")).join(",")
        ),
        format!(
            "/* It's {{ 1, 2 }} */\n#if HAVE(aligned) || \\\n  defined(X)\n#define A {{8}}\n#endif\n\
             // const char old[] = {{{}}};\nnamespace app {{\nconst char *names[] = {{\"a}}\", \"b\"}};\n\
             const int shape[] = {{8, 8, 1}};\nconst uint8_t m[{length}] A = {{ // weights\n{}}};\n}}",
            hexadecimal(&bytes[..12]),
            list.replace('\n', " /* row */\n")
        ),
        format!(
            "constexpr std::array<uint8_t, {length}> m{{{{{}}}}};",
            listed(bytes, |it| it.to_string())
        ),
        format!("int8_t m[] = {{{}}};", listed(bytes, |byte| byte.cast_signed().to_string())),
        format!("char m[] = {{{}}};", listed(bytes, |byte| format!("(unsigned char)0{byte:o}u"))),
        format!("char m[] = {{{}}};", listed(bytes, |byte| format!("'\\x{byte:x}'"))),
        format!("const uint32_t m[] = {{{}}};", bytes.chunks(4).map(word).join(", ")),
        format!("const char m[] =\n{};", strings(|byte| format!("\\x{byte:02x}"))),
        format!("const char m[] = {{{}}};", strings(plain)),
    ];
    let wide = "\u{feff}".encode_utf16().chain(sources[1].encode_utf16());
    let wide = Vec::from_iter(wide.flat_map(u16::to_le_bytes));
    let expected = hash_of(&scratch, MODEL);
    for (form, source) in sources.iter().map(String::as_bytes).chain([&wide[..]]).enumerate() {
        scratch.write(&format!("{form}.cc"), source);
        assert_eq!(hash_of(&scratch, &format!("{form}.cc")), expected);
    }
    scratch.write("onnx.h", as_xxd_writes(&scratch.bytes("testdata/digits.onnx")));
    assert_eq!(hash_of(&scratch, "onnx.h"), hash_of(&scratch, "testdata/digits.onnx"));
}

#[test]
fn every_command_takes_an_array() {
    let scratch = Scratch::new();
    let (source, length) = (as_xxd_writes(&scratch.bytes(MODEL)), scratch.bytes(MODEL).len());
    scratch.write("m.cc", source);
    scratch.run("run m.cc -d testdata/digits").exits(0).prints("96.00%");
    scratch.run(&format!("compare {MODEL} m.cc -d testdata/digits --exact --layers")).exits(0);
    scratch.run("inspect m.cc --json i.json").exits(0);
    assert_eq!(scratch.json("i.json")["bytes"], length);
    scratch.run("bench m.cc --repeat 2 --number 1").exits(0);
    scratch.run("diagnose m.cc -d testdata/digits -i 20").exits(0);
    scratch
        .write("s.toml", "[[test]]\nmodel = 'm.cc'\ndata = 'testdata/digits'\nmin-accuracy = 0.96");
    scratch.run("check s.toml").exits(0);
}

#[test]
#[ignore = "needs LiteRT and ExecuTorch"]
fn a_worker_gets_the_model_and_not_its_source() {
    let scratch = Scratch::with_fixtures("executorch");
    scratch.write("m.cc", as_xxd_writes(&scratch.bytes(MODEL)));
    scratch.run("verify m.cc -c litert").exits(0);
    scratch.write("pte.h", as_xxd_writes(&scratch.bytes("fixtures/digits.pte")));
    let python = crate::libraries::variable("BOARDCHECK_EXECUTORCH_PYTHON");
    let run = format!("run pte.h -d testdata/digits -c executorch --python {python}");
    scratch.run(&run).exits(0).prints("96.00%");
}

#[test]
fn source_that_could_be_misread_is_refused() {
    let scratch = Scratch::new();
    let source = as_xxd_writes(&scratch.bytes(MODEL));
    let refused = |text: &str| {
        scratch.write("m.cc", text);
        scratch.run("inspect m.cc").exits(2).logs("m.cc")
    };
    let with_line = |added: &str| {
        let mut lines = source.lines().collect_vec();
        lines.insert(9, added);
        refused(&lines.join("\n"))
    };
    with_line("0x100,").logs("line 10 has `0x100`");
    with_line("1 + 1,").logs("line 10 has `+`");
    with_line("1.5,").logs("line 10");
    with_line("09,").logs("line 10");
    with_line("#ifdef BIG").logs("line 10 has `#ifdef BIG`");
    refused(&source[..source.len() / 2]).logs("ends inside the model's array");
    refused("extern const unsigned char g_model[];\n").logs("no model in an array");
    let float = as_xxd_writes(&scratch.bytes("testdata/digits-float.tflite"));
    refused(&(source.clone() + &float)).logs("several models, at lines 2 and");
}

#[test]
fn no_damage_to_the_source_ends_in_a_panic() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(5));
    let source = as_xxd_writes(&scratch.bytes(MODEL)[..24]) + r#"char s[] = "\34\0\0\0TFL3\x00";"#;
    for _ in 0..60 {
        let mut damaged = source.clone().into_bytes();
        for _ in 0..3 {
            damaged.insert(
                random.usize(..damaged.len()),
                *random.choice(b"\\\"'/*#({-\n\xff").unwrap(),
            );
        }
        damaged.truncate(random.usize(100..damaged.len()));
        scratch.write("m.cc", damaged);
        assert!(!scratch.run("inspect m.cc").exits(2).stderr.contains("panicked"));
    }
}
