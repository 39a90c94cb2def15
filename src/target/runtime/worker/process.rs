//! A worker's process: pairs its replies with the requests, and says how it failed.

use std::ffi::OsString;
use std::io;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use boardcheck_settings::COMPUTE_TIMEOUT;
use boardcheck_settings::are_worded_as_keys;

use super::compiling::Watch;
use super::protocol::{self, BadLine, Greeting, Reply};
use crate::interrupt::{self, Declined, OutOfStep, WorkerFault, WorkerUnusable};
use crate::target::child::{Child, Heard, Role, with_log};
use crate::target::runtime::{RuntimeOptions, Secrets};

/// Moves the protocol to descriptors 3 and 4, out of the way of whatever a runtime prints or reads.
const WITH_OWN_DESCRIPTORS: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;

/// How to start a worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// What messages call it.
    pub name: String,
    pub command: Vec<OsString>,
    pub environment: Vec<(&'static str, &'static str)>,
    /// From `--env`.
    pub variables: Vec<(String, String)>,
    /// What to do if the command cannot be started.
    pub remedy: String,
    /// The longest wait for a reply.
    pub limit: Duration,
    /// What is taken out of all that it says.
    pub secrets: Secrets,
}

impl Launch {
    pub fn new(
        name: String,
        command: Vec<OsString>,
        remedy: String,
        options: &RuntimeOptions,
    ) -> Self {
        let (variables, limit) = (options.env.clone(), options.time_limit());
        Self { name, command, variables, remedy, limit, ..Self::default() }
    }
}

/// A worker that has greeted. After an error it is gone.
pub struct Process {
    pub launch: Launch,
    pub greeting: Greeting,
    /// Its peak memory before it had a model.
    pub idle_memory_kb: Option<u64>,
    /// Whether a reply too many may have gone unseen, as it can with version 1 of the protocol.
    pub is_unconfirmed: bool,
    child: Child<Result<Reply>>,
    sent: u64,
    answered: u64,
}

impl Process {
    pub fn start(launch: &Launch) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WITH_OWN_DESCRIPTORS, "sh"]).args(&launch.command);
        shell.envs(are_worded_as_keys().then_some(("BOARDCHECK_KEYS", "1")));
        shell.envs(launch.environment.iter().copied()).envs(launch.variables.iter().cloned());
        let read = |output: &mut _| Reply::read(output).transpose();
        let child =
            Child::start(&mut shell, Role { read, pass_on: |_| false, needs_terminal: false });
        let mut process = Self {
            launch: launch.clone(),
            greeting: Greeting::default(),
            idle_memory_kb: None,
            is_unconfirmed: false,
            child: child.with_context(|| format!("cannot start the {} worker", launch.name))?,
            sent: 0,
            answered: 0,
        };
        process.greeting = match process.next_reply()? {
            Reply::Hello(greeting) => greeting,
            Reply::Error(reason) => return Err(Error::msg(reason)),
            other => return Err(process.unexpected(&other, "hello")),
        };
        process.idle_memory_kb = process.peak_memory_kb()?;
        Ok(process)
    }

    /// Queues a request. A worker that has gone shows when its reply is due.
    pub fn send(&mut self, mut request: Vec<u8>) -> Result<()> {
        if self.is_idle() && self.child.try_receive().is_some() {
            return Err(self.extra_reply());
        }
        self.sent += 1;
        if self.greeting.protocol > 1 {
            request.extend(format!("sync {}\n", self.sent).bytes());
        }
        self.child.send(request);
        Ok(())
    }

    /// The reply to the oldest request. From version 2 on, it is known to be the only one.
    pub fn receive(&mut self) -> Result<Reply> {
        let reply = self.next_reply()?;
        self.answered += 1;
        if self.greeting.protocol == 1 {
            self.is_unconfirmed = matches!(reply, Reply::Result { .. });
            return Ok(reply);
        }
        let due = Reply::Sync(self.answered);
        match reply {
            Reply::Sync(_) => return Err(self.nonsense("it left out a reply, or sent one twice")),
            // The worker may well end after an error, and its reason says more than its end.
            Reply::Error(_) if !matches!(self.hear(None)?, Heard::Message(Ok(next)) if next == due) => {
                self.child.kill()
            }
            Reply::Error(_) => {}
            _ if self.next_reply()? != due => return Err(self.extra_reply()),
            _ => {}
        }
        Ok(reply)
    }

    pub fn ask(&mut self, request: &[u8]) -> Result<Reply> {
        self.send(request.into())?;
        self.receive()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Whether it has answered everything, and can be asked more.
    pub fn is_idle(&self) -> bool {
        self.sent == self.answered && self.child.takes_input()
    }

    /// As the worker reports it: the process here may be a mere client of the real one.
    pub fn peak_memory_kb(&mut self) -> Result<Option<u64>> {
        match (self.greeting.protocol > 1).then(|| self.ask(protocol::MEMORY)).transpose()? {
            Some(Reply::Memory(kibibytes)) => Ok(Some(kibibytes).filter(|&known| known > 0)),
            None | Some(Reply::Error(_)) => Ok(None),
            Some(other) => Err(self.unexpected(&other, "memory")),
        }
    }

    fn hear(&mut self, compiling: Option<&Watch>) -> Result<Heard<Result<Reply>>> {
        let limit = compiling.map_or(self.launch.limit, Watch::limit);
        let check = || {
            interrupt::check_requested()?;
            Ok(compiling.map_or(Ok(()), Watch::check)?)
        };
        let mut heard = match self.child.receive(limit, &check) {
            // The watch has found the worker idle.
            Err(error) if error.is::<io::Error>() => Heard::TimedOut,
            heard => heard?,
        };
        let conceal = |text: &mut String| self.launch.secrets.conceal(text);
        match &mut heard {
            Heard::Message(Ok(Reply::Hello(greeting))) => conceal(&mut greeting.version),
            Heard::Message(Ok(Reply::Ready(loaded))) => {
                loaded.notes.iter_mut().chain(loaded.versions.values_mut()).for_each(conceal)
            }
            Heard::Message(Ok(Reply::Error(reason) | Reply::Unusable(reason))) => conceal(reason),
            Heard::Message(Err(cause)) => {
                cause.downcast_mut().into_iter().for_each(|BadLine(line)| conceal(line));
                *cause = Error::msg(self.launch.secrets.concealed(format!("{cause:#}")));
            }
            _ => {}
        }
        Ok(heard)
    }

    fn next_reply(&mut self) -> Result<Reply> {
        let (mut heard, mut compiling) = (self.hear(None)?, None);
        while let Heard::Message(Ok(Reply::Compiling(process))) = heard {
            // To say it again gains no time.
            let watch = compiling.get_or_insert_with(|| Watch::new(process, self.launch.limit));
            heard = self.hear(Some(watch))?;
        }
        let did = match heard {
            Heard::Message(Ok(Reply::Unusable(reason))) => {
                self.child.kill();
                let unusable = WorkerUnusable(format!("{} cannot be used", self.launch.name));
                return Err(Error::new(io::Error::other(self.with_log(reason))).context(unusable));
            }
            Heard::Message(reply) => {
                return reply.map_err(|cause| self.nonsense(&format!("{cause:#}")));
            }
            Heard::TimedOut => format!(
                "gave no answer within the time limit of {} s{}. If it is only slow, raise {COMPUTE_TIMEOUT}",
                self.launch.limit.as_secs_f64(),
                compiling.map_or("", |_| ", nor in the time that a compilation is given")
            ),
            Heard::Ended(None) => "closed its descriptor 4, on which it must answer".into(),
            Heard::Ended(Some(status)) => match status.code() {
                // The shell's statuses for a program that is missing or cannot be executed.
                Some(126 | 127) if self.sent == 0 => {
                    let Launch { command, remedy, .. } = &self.launch;
                    let program = self.launch.secrets.concealed(command[0].display().to_string());
                    let message = format!("cannot start {program}: {remedy}");
                    return Err(Error::msg(self.with_log(message)));
                }
                Some(_) => format!("ended early with {status}"),
                None => format!("crashed with {status}"),
            },
        };
        Err(self.fault(&did))
    }

    pub fn unexpected(&mut self, reply: &Reply, expected: &str) -> Error {
        match reply {
            Reply::Result { .. } if self.sent > 1 => self.extra_reply(),
            _ => self.nonsense(&format!("`{}` where `{expected}` was due", <&str>::from(reply))),
        }
    }

    pub fn extra_reply(&mut self) -> Error {
        self.broke_protocol("it replied twice to one request").context(OutOfStep)
    }

    /// No operator can be blamed for it, which the [`io::Error`] tells `verify`.
    fn nonsense(&mut self, what: &str) -> Error {
        self.broke_protocol(what).context(io::Error::other("the worker fails, not the runtime"))
    }

    pub fn broke_protocol(&mut self, what: &str) -> Error {
        self.fault(&format!("broke the protocol (see docs/worker-protocol.md): {what}"))
    }

    /// Ends the process, which `did` something wrong.
    pub fn fault(&mut self, did: &str) -> Error {
        self.child.kill();
        WorkerFault(self.with_log(format!("the {} worker {did}", self.launch.name))).into()
    }

    /// As [`Self::fault`], for an inference that the runtime has answered with an error.
    pub fn declined(&mut self, reason: String) -> Error {
        self.child.kill();
        let failed = WorkerFault(format!("the {} worker failed", self.launch.name));
        Error::new(Declined(self.with_log(reason))).context(failed)
    }

    /// `message`, and after it the lines that the worker printed since the last call.
    pub fn with_log(&mut self, message: String) -> String {
        let conceal = |line| self.launch.secrets.concealed(line);
        with_log(message, &self.child.last_lines_through(conceal))
    }

    /// Forgets what was printed about an earlier model.
    pub fn clear_log(&self) {
        self.child.take_lines();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.is_idle() {
            self.child.kill();
        }
    }
}
