//! The messages of the worker protocol.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::engine::NodeTime;
use crate::limits;
use crate::quant::Quantization;
use crate::target::runtime::compile::SourceModel;
use crate::target::runtime::{LoadOptions, PROFILED, Placement};
use crate::tensor;

const MAX_LINE_BYTES: u64 = 1 << 16;
/// Of the reply to one `load`.
const MAX_LINES: usize = 1 << 17;
/// Of a line that is quoted in a message.
const MAX_QUOTED_CHARACTERS: usize = 80;

pub const STRING: &str = "string";
pub const RESET: &[u8] = b"reset\n";
pub const MEMORY: &[u8] = b"memory\n";

/// The settings, and then the request to load `path`.
pub fn load_request(
    path: &Path,
    options: &LoadOptions,
    input_name: Option<&str>,
    source: Option<&SourceModel>,
) -> Vec<u8> {
    let tensors = &options.tensors;
    let mut lines = vec![
        format!("threads {}", options.threads.unwrap_or(1)),
        format!("batch {}", tensors.batch.unwrap_or(1)),
    ];
    let name = input_name.unwrap_or_default().replace('\n', " ");
    lines.extend(
        tensors.input_shape.iter().map(|to| format!("shape {} {name}", to.iter().join(","))),
    );
    lines.extend(
        options.runtime.compute_options.iter().map(|(key, to)| format!("option {key}={to}")),
    );
    lines.extend(source.into_iter().flat_map(SourceModel::settings));
    [lines.join("\n").as_bytes(), b"\nload ", path.as_os_str().as_bytes(), b"\n"].concat()
}

/// The request `words`, with `inputs` after it.
pub fn request_on(words: &str, inputs: &[Cow<[u8]>]) -> Vec<u8> {
    let length: usize = inputs.iter().map(|input| input.len()).sum();
    let mut request = format!("{words} {length}\n").into_bytes();
    request.reserve_exact(length + "sync 18446744073709551615\n".len());
    inputs.iter().for_each(|input| request.extend_from_slice(input));
    request
}

/// What a worker says.
#[derive(Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Reply {
    Hello(Greeting),
    /// The answer to `load`. That to `reset` describes nothing.
    Ready(Box<Loaded>),
    Result {
        time: Duration,
        outputs: Vec<u8>,
    },
    /// Each node's time in each of several inferences.
    Profiled(Vec<Vec<NodeTime>>),
    /// The peak, in KiB.
    Memory(u64),
    /// So many requests have had their replies.
    Sync(u64),
    Error(String),
    /// An error that says nothing about the model.
    Unusable(String),
    /// No reply yet. It may name the process that compiles.
    Compiling(Option<u32>),
}

/// The version of the protocol, and the runtime's name and version.
#[derive(Debug, Default, PartialEq)]
pub struct Greeting {
    pub protocol: u32,
    pub name: String,
    pub version: String,
}

/// What a worker says about the model that it has loaded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loaded {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub placement: Option<Placement>,
    /// In place of `placement`, from a runtime that rewrites the graph.
    pub nodes: Vec<Node>,
    pub versions: BTreeMap<String, String>,
    pub library: Option<PathBuf>,
    pub arena_bytes: Option<u64>,
    pub is_stateful: bool,
    pub has_profiler: bool,
    pub notes: Vec<String>,
}

/// A node of the graph as the runtime has rewritten it.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub is_delegated: bool,
    pub kind: String,
    pub name: String,
}

/// An input or an output. Its type may be one that no tensor has, as long as it is not used.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    pub element_type: String,
    pub shape: Vec<usize>,
    pub quantization: Option<Quantization>,
    pub bytes: usize,
}

/// The context of a malformed reply. It is whole until it is printed, so that secrets can be found.
#[derive(Debug)]
pub struct BadLine(pub String);

impl fmt::Display for BadLine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", String::from_iter(self.0.chars().take(MAX_QUOTED_CHARACTERS)))
    }
}

impl Reply {
    /// `None` if the input ends before the reply does.
    pub fn read(input: &mut impl BufRead) -> Result<Option<Self>> {
        let (mut loaded, mut runs) = (Loaded::default(), Vec::new());
        for _ in 0..MAX_LINES {
            let mut line = Vec::new();
            let length = input.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            if line.pop() != Some(b'\n') {
                ensure!((length as u64) < MAX_LINE_BYTES, "a line of over {MAX_LINE_BYTES} bytes");
                return Ok(None);
            }
            let line = String::from_utf8_lossy(&line);
            let quoted = || BadLine(line.to_string());
            let (word, rest) = first_word(&line);
            match word {
                "hello" => return hello(rest).map(Some).with_context(quoted),
                "result" => return result(rest, input).with_context(quoted),
                "memory" => {
                    return Ok(Some(Self::Memory(number(rest, "KiB").with_context(quoted)?)));
                }
                "sync" => return Ok(Some(Self::Sync(number(rest, "N").with_context(quoted)?))),
                "error" => return Ok(Some(Self::Error(rest.into()))),
                "unusable" => return Ok(Some(Self::Unusable(rest.into()))),
                "compiling" => return Ok(Some(Self::Compiling(rest.parse().ok()))),
                "time" => add_times(&mut runs, rest).with_context(quoted)?,
                "profiled" => return Ok(Some(Self::Profiled(runs))),
                "ready" => return Ok(Some(Self::Ready(Box::new(loaded)))),
                _ => loaded.add(word, rest).with_context(quoted)?,
            }
        }
        bail!("over {MAX_LINES} lines without `ready`")
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn number<T: FromStr>(word: &str, what: &str) -> Result<T> {
    word.parse().ok().with_context(|| format!("{what} is missing or no such number"))
}

fn hello(rest: &str) -> Result<Reply> {
    let (protocol, name, version) =
        rest.splitn(3, ' ').collect_tuple().context("it must be `hello 2 NAME VERSION`")?;
    let protocol = number(protocol, "the protocol's version")?;
    ensure!(matches!(protocol, 1 | 2), "this boardcheck speaks version 1 or 2 of the protocol");
    Ok(Reply::Hello(Greeting { protocol, name: name.into(), version: version.into() }))
}

fn result(rest: &str, input: &mut impl BufRead) -> Result<Option<Reply>> {
    let (time, length) = first_word(rest);
    let time = Duration::from_nanos(number(time, "the time in nanoseconds")?);
    let length: u64 = number(length, "the count of bytes")?;
    ensure!(length <= limits::MODEL_BYTES, "the limit is {} MiB", limits::MODEL_BYTES >> 20);
    let mut outputs = Vec::new();
    input.take(length).read_to_end(&mut outputs)?;
    Ok((outputs.len() as u64 == length).then_some(Reply::Result { time, outputs }))
}

fn add_times(runs: &mut Vec<Vec<NodeTime>>, rest: &str) -> Result<()> {
    let (times, rest) = first_word(rest);
    let (operator, name) = first_word(rest);
    let times = times.split(',').map(|time| number(time, "a time in nanoseconds"));
    let times: Vec<u64> = times.try_collect()?;
    ensure!(times.len() <= PROFILED, "it has more times than were asked for");
    ensure!(runs.is_empty() || runs.len() == times.len(), "each node needs as many times");
    runs.resize_with(times.len(), Vec::new);
    for (run, time) in runs.iter_mut().zip(times.into_iter().map(Duration::from_nanos)) {
        run.push(NodeTime { name: name.into(), operator: operator.into(), time });
    }
    Ok(())
}

impl Loaded {
    fn add(&mut self, word: &str, rest: &str) -> Result<()> {
        match word {
            "input" => self.inputs.push(Port::parse(rest)?),
            "output" => {
                ensure!(first_word(rest).0 != STRING, "only an input may be text");
                self.outputs.push(Port::parse(rest)?)
            }
            "delegated" | "fallback" => {
                let Placement { delegated, fallback } = self.placement.get_or_insert_default();
                let counts = if word == "delegated" { delegated } else { fallback };
                *counts.entry(rest.into()).or_default() += 1;
            }
            "node" => {
                let (side, rest) = first_word(rest);
                let (kind, name) = first_word(rest);
                ensure!(
                    matches!(side, "delegated" | "fallback") && !kind.is_empty(),
                    "it must go on with `delegated` or `fallback`, and `OPERATOR NAME`"
                );
                let is_delegated = side == "delegated";
                self.nodes.push(Node { is_delegated, kind: kind.into(), name: name.into() });
            }
            "version" => {
                let (part, version) = first_word(rest);
                self.versions.insert(part.into(), version.into());
            }
            "library" => self.library = Some(rest.into()),
            "arena" => self.arena_bytes = Some(number(rest, "the count of bytes")?),
            "profiler" => self.has_profiler = true,
            "stateful" => self.is_stateful = true,
            "note" => self.notes.push(rest.into()),
            _ => bail!("no reply starts so"),
        }
        Ok(())
    }
}

impl Port {
    fn parse(text: &str) -> Result<Self> {
        let mut words = text.splitn(5, ' ');
        let (element_type, shape, scale, zero_point) =
            words.next_tuple().context("it must go on with `TYPE SHAPE SCALE ZERO_POINT NAME`")?;
        let sizes = shape.split(',').filter(|_| shape != "-");
        let shape: Vec<usize> = sizes.map(|size| number(size, "a size")).try_collect()?;
        let size = match element_type {
            "bool" | "int8" | "uint8" => 1,
            "int16" | "uint16" | "float16" => 2,
            "int32" | "uint32" | "float32" => 4,
            "int64" | "uint64" | "float64" | "complex64" => 8,
            // The number that stands for it in a tensor.
            STRING => 8,
            _ => bail!("the type is none of the protocol's"),
        };
        let scale = number::<f64>(scale, "the scale")? as f32;
        ensure!(scale.is_finite() && scale >= 0.0, "the scale must be 0 or above");
        let quantization =
            Quantization { scale, zero_point: number(zero_point, "the zero point")? };
        Ok(Self {
            name: words.next().unwrap_or_default().into(),
            element_type: element_type.into(),
            quantization: (scale > 0.0 && element_type.contains("int")).then_some(quantization),
            bytes: tensor::byte_size(&shape, size)?,
            shape,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TALK: &[u8] = b"hello 1 npu 2.0 beta\n\
        input int8 1,2 0.5 -3 an input\noutput float16 - 0 0\ndelegated ADD\ndelegated ADD\nready\n\
        result 1500 2\n\n\nerror no device\n";

    fn replies(mut input: &[u8]) -> Result<Vec<Reply>> {
        std::iter::from_fn(|| Reply::read(&mut input).transpose()).collect()
    }

    #[test]
    fn each_kind_of_reply_is_read() {
        let [hello, Reply::Ready(loaded), result, error] = &replies(TALK).unwrap()[..] else {
            panic!("four replies");
        };
        let greeting = Greeting { protocol: 1, name: "npu".into(), version: "2.0 beta".into() };
        assert_eq!(*hello, Reply::Hello(greeting));
        let (input, output) = (&loaded.inputs[0], &loaded.outputs[0]);
        assert_eq!(
            (input.name.as_str(), &input.shape[..], input.bytes),
            ("an input", &[1, 2][..], 2)
        );
        assert_eq!(input.quantization, Some(Quantization { scale: 0.5, zero_point: -3 }));
        assert_eq!((output.shape.len(), output.bytes, output.quantization), (0, 2, None));
        assert_eq!(loaded.placement.as_ref().unwrap().delegated["ADD"], 2);
        let time = Duration::from_nanos(1500);
        assert_eq!(*result, Reply::Result { time, outputs: b"\n\n".into() });
        assert_eq!(*error, Reply::Error("no device".into()));
    }

    #[test]
    fn a_reply_that_is_cut_short_never_counts() {
        let whole = replies(TALK).unwrap();
        for length in 0..TALK.len() {
            let some = replies(&TALK[..length]).unwrap();
            assert!(some.len() < whole.len() && some == whole[..some.len()]);
        }
    }

    #[test]
    fn nonsense_is_quoted_with_what_is_wrong() {
        for (line, cause) in [
            ("hello 3 npu 1", "speaks version 1"),
            ("input int7 1 0 0 x", "the type"),
            ("input int8 1,-1 0 0 x", "a size"),
            ("input int8 65536,65536 0 0 x", "limit"),
            ("output int8 1 nan 0 x", "the scale"),
            ("result 1 99999999999", "limit"),
            ("result fast 4", "nanoseconds"),
            ("time 5,soon Conv first", "nanoseconds"),
            ("Loading model", "no reply starts so"),
        ] {
            let error = format!("{:#}", replies(format!("{line}\n").as_bytes()).unwrap_err());
            assert!(error.contains(line) && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn damage_gives_no_more_bytes_than_were_sent() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut damaged = TALK.to_vec();
            damaged[random.usize(..TALK.len())] = *random.choice(b"\n ,-09e\xFF").unwrap();
            for reply in replies(&damaged).unwrap_or_default() {
                assert!(!matches!(reply, Reply::Result { outputs, .. } if outputs.len() > 9));
            }
        }
    }
}
