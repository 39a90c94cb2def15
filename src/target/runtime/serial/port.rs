//! A serial port that this job has to itself.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use boardcheck_settings::COMPUTE_OPTION;
use itertools::Itertools;
use serial2::{FlowControl, Parity, SerialPort, StopBits};

/// Where a port is, and how it is set.
pub struct PortSettings {
    pub path: PathBuf,
    pub baud: u32,
    parity: Parity,
    stop_bits: StopBits,
    flow_control: FlowControl,
}

impl PortSettings {
    pub fn new(path: &str, options: &[(String, String)]) -> Result<Self> {
        let mut line = Self {
            path: path.into(),
            baud: 115_200,
            parity: Parity::None,
            stop_bits: StopBits::One,
            flow_control: FlowControl::None,
        };
        for (key, value) in options {
            match (key.as_str(), value.as_str()) {
                ("baud", _) if value.parse().is_ok_and(|baud: u32| baud > 0) => {
                    line.baud = value.parse()?
                }
                ("parity", "none") => line.parity = Parity::None,
                ("parity", "even") => line.parity = Parity::Even,
                ("parity", "odd") => line.parity = Parity::Odd,
                ("stop_bits", "1") => line.stop_bits = StopBits::One,
                ("stop_bits", "2") => line.stop_bits = StopBits::Two,
                ("rts_cts", "off") => line.flow_control = FlowControl::None,
                ("rts_cts", "on") => line.flow_control = FlowControl::RtsCts,
                _ => bail!(
                    "a serial port does not take this {COMPUTE_OPTION} '{key}': it takes \
                     baud=NUMBER, parity=none|even|odd, stop_bits=1|2 and rts_cts=off|on"
                ),
            }
        }
        Ok(line)
    }

    pub fn open(&self) -> Result<Port> {
        let name = self.path.display();
        let mut options = File::options();
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let lock = match options.read(true).write(true).custom_flags(flags).open(&self.path) {
            Ok(file) => file,
            Err(error) => match error.kind() {
                ErrorKind::NotFound => bail!("there is no {name}: {}", other_ports()),
                ErrorKind::ResourceBusy => bail!(self.busy()),
                ErrorKind::PermissionDenied => bail!(
                    "this user may not open {name}: join its group, often dialout, and log in again"
                ),
                _ => bail!("cannot open {name}: {error}"),
            },
        };
        // Before any setting is changed under another program.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            drop(lock);
            bail!(self.busy());
        }
        let port = Port { serial: OwnedFd::from(lock.try_clone()?).into(), lock };
        let mut settings = (port.serial.get_configuration().ok())
            .with_context(|| format!("{name} is no serial port: {}", other_ports()))?;
        settings.set_raw();
        settings.set_parity(self.parity);
        settings.set_stop_bits(self.stop_bits);
        settings.set_flow_control(self.flow_control);
        (settings.set_baud_rate(self.baud))
            .and_then(|()| port.serial.discard_buffers())
            .and_then(|()| port.serial.set_configuration(&settings))
            .with_context(|| format!("cannot set up {name}: check each {COMPUTE_OPTION}"))?;
        Ok(port)
    }

    fn busy(&self) -> String {
        let (name, holders) = (self.path.display(), holders(&self.path));
        match holders.contains(&std::process::id()) {
            true => format!(
                "this job uses {name} already, and a device holds one model: run each side by \
                 itself, and compare the records"
            ),
            false => match self.other_holders() {
                Some(holders) => format!("{name} is busy: close it in {holders}"),
                None => format!("{name} is busy: close the program that has it open"),
            },
        }
    }

    /// Such as a serial monitor, which takes no lock and swallows replies.
    pub fn other_holders(&self) -> Option<String> {
        let others = holders(&self.path).into_iter().filter(|&id| id != std::process::id());
        let named = others.filter_map(|id| {
            let name = fs::read_to_string(format!("/proc/{id}/comm")).ok()?;
            Some(format!("{} (process {id})", name.trim()))
        });
        named.reduce(|all, one| format!("{all} and {one}"))
    }
}

/// The processes that have `path` open, as far as this user may see.
fn holders(path: &Path) -> Vec<u32> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let Ok(real) = path.canonicalize() else { return Vec::new() };
    let holds = |process: &fs::DirEntry| {
        let mut open = entries(&process.path().join("fd"));
        open.any(|file| file.path().read_link().is_ok_and(|target| target == real))
    };
    let processes = entries(Path::new("/proc")).filter(holds);
    processes.filter_map(|process| process.file_name().to_str()?.parse().ok()).collect()
}

fn other_ports() -> String {
    let ports = SerialPort::available_ports().unwrap_or_default();
    match ports.iter().sorted().map(|port| port.display()).join(", ") {
        listed if listed.is_empty() => "plug the device in, and give its port".into(),
        listed => format!("plug the device in, or give one of {listed}"),
    }
}

/// Any error means that the device is gone.
pub struct Port {
    serial: SerialPort,
    lock: File,
}

impl Port {
    /// Bytes that the device does not take count as lost on the line.
    pub fn write(&self, bytes: &[u8]) -> io::Result<()> {
        self.serial.write_all(bytes).or_else(unless_late)
    }

    /// What has come, or comes within `wait`.
    pub fn read<'a>(&mut self, buffer: &'a mut [u8], wait: Duration) -> io::Result<&'a [u8]> {
        // The port counts whole milliseconds, and rounds down.
        self.serial.set_read_timeout(wait + Duration::from_millis(1))?;
        match self.serial.read(buffer) {
            Ok(0) => Err(io::Error::other("the port has hung up")),
            read => Ok(&buffer[..read.or_else(unless_late)?]),
        }
    }
}

fn unless_late<T: Default>(error: io::Error) -> io::Result<T> {
    match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(T::default()),
        _ => Err(error),
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // Closing waits for bytes that a hung device never takes, and a child that is just being
        // started shares the lock.
        let _ = (self.serial.discard_output_buffer(), self.lock.unlock());
    }
}
