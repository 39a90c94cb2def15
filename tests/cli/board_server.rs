//! A "board": a real sshd or Dropbear on loopback, whose sessions have nothing but BusyBox.
//!
//! With `BOARDCHECK_AARCH64_BINARY` set to a static build, it calls itself aarch64 and runs that
//! build under QEMU. Otherwise it runs the program under test. `BOARDCHECK_ARMV7_BINARY` does the
//! same for the second board of a test that has two.

use std::fs;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::scratch::Scratch;
use crate::support::Outcome;

pub const CASES_BEFORE_HOLD: usize = 10;
/// Only a test that is about to fail waits this long, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(300);

/// A kind of board, and the program that it gets.
#[derive(Clone)]
pub struct Machine {
    /// As `uname -m` says it.
    pub name: &'static str,
    /// As a record says it.
    pub architecture: &'static str,
    target: String,
    pub binary: PathBuf,
    emulator: String,
}

impl Machine {
    pub fn first() -> Self {
        let names = ["aarch64", "aarch64", "aarch64-unknown-linux-gnu", "cortex-a53"];
        Self::emulated("BOARDCHECK_AARCH64_BINARY", names).unwrap_or_else(Self::native)
    }

    /// One that can run this machine's Python, and code that is compiled for it.
    pub fn native() -> Self {
        Self {
            name: std::env::consts::ARCH,
            architecture: std::env::consts::ARCH,
            target: format!("{}-unknown-linux-gnu", std::env::consts::ARCH),
            binary: env!("CARGO_BIN_EXE_boardcheck").into(),
            emulator: String::new(),
        }
    }

    pub fn second() -> Self {
        let names = ["armv7l", "arm", "armv7-unknown-linux-gnueabihf", "cortex-a7"];
        Self::emulated("BOARDCHECK_ARMV7_BINARY", names).unwrap_or_else(Self::first)
    }

    fn emulated(variable: &str, names: [&'static str; 4]) -> Option<Self> {
        let [name, architecture, target, cpu] = names;
        let binary = fs::canonicalize(std::env::var_os(variable)?).expect("the binary exists");
        let qemu = installed(&format!("qemu-{architecture}"));
        let emulator = format!("{} -cpu {cpu}", qemu.display());
        Some(Self { name, architecture, target: target.into(), binary, emulator })
    }
}

/// The program that answers `ssh`.
#[derive(Clone, Copy, PartialEq)]
pub enum Daemon {
    OpenSsh,
    Dropbear,
}

impl Daemon {
    /// Serves one connection on its standard streams.
    fn command(self, root: &str) -> Command {
        if self == Self::OpenSsh {
            let mut sshd = Command::new(installed("sshd"));
            sshd.args(["-i", "-E", &format!("{root}/log"), "-f", &format!("{root}/sshd_config")]);
            return sshd;
        }
        let mut dropbear = Command::new(installed("dropbear"));
        dropbear.args(["-i", "-s", "-r", &format!("{root}/dropbear_key")]);
        dropbear.args(["-c", &format!("exec {root}/bin/sh {root}/login")]);
        // Dropbear looks for keys only in a user's home, so it is told of a user whose home is ours.
        dropbear.env("LD_PRELOAD", "libnss_wrapper.so");
        dropbear.env("NSS_WRAPPER_PASSWD", format!("{root}/passwd"));
        dropbear.env("NSS_WRAPPER_GROUP", format!("{root}/group"));
        dropbear
    }
}

/// Gives Dropbear its host key and its user.
fn set_up_dropbear(root: &str) {
    let mut keygen = Command::new(installed("dropbearkey"));
    let made = Outcome::of(keygen.args(["-t", "ed25519", "-f", &format!("{root}/dropbear_key")]));
    let printed = made.exits(0).stdout;
    let key = printed.lines().find(|line| line.starts_with("ssh-ed25519")).unwrap();
    fs::write(format!("{root}/host.pub"), format!("{key}\n")).unwrap();

    let (user, group) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    fs::write(format!("{root}/passwd"), format!("guest:x:{user}:{group}::{root}/home:/bin/sh\n"))
        .unwrap();
    fs::write(format!("{root}/group"), format!("guest:x:{group}:\n")).unwrap();
    fs::create_dir(format!("{root}/home/.ssh")).unwrap();
    fs::copy(format!("{root}/user.pub"), format!("{root}/home/.ssh/authorized_keys")).unwrap();
    Outcome::of(Command::new("chmod").args(["-R", "go-w", &format!("{root}/home")])).exits(0);
}

pub struct Server {
    pub machine: Machine,
    daemon: Daemon,
    folder: TempDir,
    port: u16,
    cable: Arc<Mutex<Cable>>,
    logins: Arc<AtomicUsize>,
}

/// The state of the relay between `ssh` and sshd.
#[derive(Default)]
pub struct Cable {
    /// Bytes towards the board so far.
    pub carried: usize,
    /// Connections are closed when that count comes to this.
    pub breaks_at: Option<usize>,
    /// Nothing passes, not even the end of a connection.
    pub is_pulled: bool,
    /// Every connection is closed, and so is each new one.
    pub is_cut: bool,
}

impl Server {
    pub fn start(machine: Machine) -> Self {
        Self::start_with(machine, Daemon::OpenSsh)
    }

    pub fn start_with(machine: Machine, daemon: Daemon) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().to_str().unwrap().to_owned();
        for name in ["bin", "home"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        Outcome::of(Command::new("busybox").args(["--install", "-s", &format!("{root}/bin")]))
            .exits(0);
        for key in ["host", "user"] {
            let arguments = ["-q", "-t", "ed25519", "-N", "", "-f", &format!("{root}/{key}")];
            Outcome::of(Command::new("ssh-keygen").args(arguments)).exits(0);
        }
        fs::write(format!("{root}/banner"), "A test board\n").unwrap();

        let settings = format!(
            "HostKey {root}/host\nLoginGraceTime 0\n\
             AuthorizedKeysFile {root}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n\
             Banner {root}/banner\nForceCommand exec {root}/bin/sh {root}/login\nLogLevel ERROR\n"
        );
        fs::write(format!("{root}/sshd_config"), settings).unwrap();
        // As root, sshd needs the empty folder that its service would have made.
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }
        if daemon == Daemon::Dropbear {
            set_up_dropbear(&root);
        }
        let (listener, cable, logins) = (listen(), Arc::default(), Arc::default());
        let port = listener.local_addr().unwrap().port();
        relay(listener, daemon, root, Arc::clone(&cable), Arc::clone(&logins));
        let server = Self { machine, daemon, folder, port, cable, logins };
        server.claim_to_be(server.machine.name);
        server.emulate_with(&server.machine.emulator);
        server
    }

    /// Writes the login script, which is as noisy as a real one. As on a read-only root, there is
    /// no folder for temporary files.
    pub fn emulate_with(&self, emulator: &str) {
        let root = self.folder.path().display();
        let login = format!(
            r#"printf 'Welcome!\n{{ \377 no line end'; echo 'no mail' >&2; cd {root}/home
            export PATH={root}/bin
            session="env -i PATH=$PATH HOME=$PWD TMPDIR={root}/absent"
            set -- BOARDCHECK_EMULATOR='{emulator}' sh -c "$SSH_ORIGINAL_COMMAND"
            [ -e ../hold ] || exec $session "$@"
            read -r mark <../hold
            $session "$@" | while IFS= read -r line; do
                printf '%s\n' "$line"
                case $line in *"$mark"*) cases=$((cases + 1)) ;; *) continue ;; esac
                [ $cases -ne {CASES_BEFORE_HOLD} ] || {{ : >../held
                    while [ -e ../hold ]; do sleep 0.1 || sleep 1; done; }}
            done"#
        );
        fs::write(format!("{root}/login"), login).unwrap();
    }

    /// Makes a later run's answers stop after [`CASES_BEFORE_HOLD`] cases, until [`Self::release`].
    pub fn hold(&self) {
        self.hold_at(r#"{"case":"#);
    }

    /// As [`Self::hold`], but counts the answers that have `mark` in them.
    pub fn hold_at(&self, mark: &str) {
        fs::write(self.folder.path().join("hold"), mark).unwrap();
    }

    pub fn is_held(&self) -> bool {
        self.folder.path().join("held").exists()
    }

    pub fn release(&self) {
        for name in ["hold", "held"] {
            fs::remove_file(self.folder.path().join(name)).ok();
        }
    }

    /// Lets commands in `scratch` reach this server as `name`, and find its program.
    pub fn introduce(&self, name: &str, scratch: &Scratch) {
        let root = self.folder.path().display();
        let key = fs::read_to_string(self.folder.path().join("host.pub")).unwrap();
        scratch.write(&format!("{name}.known"), format!("{name} {key}"));
        let entry = format!(
            "Host {name}\nHostName 127.0.0.1\nPort {}\nHostKeyAlias {name}\nBatchMode yes\n\
             IdentityFile {root}/user\nIdentitiesOnly yes\nIdentityAgent none\n\
             UserKnownHostsFile {}\nGlobalKnownHostsFile none\nRequestTTY force\n",
            self.port,
            scratch.path(&format!("{name}.known")).display()
        );
        let entry = match self.daemon {
            Daemon::OpenSsh => entry,
            Daemon::Dropbear => entry.replace("RequestTTY force", "User guest"),
        };
        let earlier = fs::read_to_string(scratch.path("ssh_config")).unwrap_or_default();
        scratch.write("ssh_config", earlier + &entry);

        let program = scratch.path(&format!("share/boardcheck/{}/boardcheck", self.machine.target));
        if !program.exists() {
            fs::create_dir_all(program.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(&self.machine.binary, program).unwrap();
        }
    }

    /// Puts a script in the place of one of BusyBox's commands.
    pub fn replace(&self, command: &str, script: &str) {
        let path = self.folder.path().join("bin").join(command);
        fs::remove_file(&path).unwrap();
        write_script(&path, &format!("#!{}/bin/sh\n{script}", self.folder.path().display()));
    }

    pub fn claim_to_be(&self, machine: &str) {
        self.replace("uname", &format!("[ $1 = -m ] && echo {machine} || echo board"));
    }

    /// Changes the cable, whose count starts again.
    pub fn rewire(&self, cable: Cable) {
        *self.cable.lock().unwrap() = cable;
    }

    /// Ends the connections, and takes no more until it is rewired.
    pub fn stop(&self) {
        self.rewire(Cable { is_cut: true, ..Cable::default() });
    }

    /// Takes connections again, after [`Self::stop`] or [`Self::freeze`].
    pub fn start_again(&self) {
        self.rewire(Cable::default());
    }

    /// Lets nothing pass, not even the end of a connection or the answer to a new one.
    pub fn freeze(&self) {
        self.rewire(Cable { is_pulled: true, ..Cable::default() });
    }

    /// Stops, and loses all that it held, as a board whose cache is in memory does.
    pub fn lose_power(&self) {
        self.stop();
        self.release();
        wait_until("the board is off", || !self.runs(""));
        let cache = self.home().join(".cache");
        wait_until("the cache is gone", || fs::remove_dir_all(&cache).is_ok() || !cache.exists());
    }

    /// Where its jobs start, and its `$HOME`.
    pub fn home(&self) -> PathBuf {
        self.folder.path().join("home")
    }

    /// How often a connection was tried so far, whatever came of it.
    pub fn logins(&self) -> usize {
        self.logins.load(Ordering::Relaxed)
    }

    /// What a folder of the cache holds.
    pub fn cached(&self, folder: &str) -> Vec<PathBuf> {
        let folder = self.folder.path().join("home/.cache/boardcheck-board").join(folder);
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }

    /// Whether a process from this board's cache has `word` in its command line.
    pub fn runs(&self, word: &str) -> bool {
        let home = self.folder.path().join("home");
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let mut lines =
            processes.flat_map(|entry| fs::read_to_string(entry.path().join("cmdline")));
        lines.any(|line| line.contains(home.to_str().unwrap()) && line.contains(word))
    }

    #[track_caller]
    pub fn becomes_idle(&self) {
        wait_until("the board is idle", || !self.runs("") && self.cached("jobs").is_empty());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

pub fn installed(program: &str) -> PathBuf {
    let folders = std::env::var("PATH").unwrap() + ":/usr/sbin";
    let mut paths = folders.split(':').map(|folder| Path::new(folder).join(program));
    paths.find(|path| path.is_file()).unwrap_or_else(|| panic!("{program} is not installed"))
}

/// Another process writes it. A child that another thread forked could inherit the open file from
/// this one, and the script would be too busy to run.
pub fn write_script(path: &Path, text: &str) {
    let write = r#"printf '%s\n' "$1" >"$0" && chmod +x "$0""#;
    Outcome::of(Command::new("sh").args(["-c", write]).arg(path).arg(text)).exits(0);
}

fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// Gives each connection an sshd, as inetd does. So no port is ever free for another test to take.
fn relay(
    listener: TcpListener,
    daemon: Daemon,
    root: String,
    cable: Arc<Mutex<Cable>>,
    logins: Arc<AtomicUsize>,
) {
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let is_cut = cable.lock().unwrap().is_cut;
            logins.fetch_add(1, Ordering::Relaxed);
            if is_cut {
                continue;
            }
            let inner = listen();
            let server = TcpStream::connect(inner.local_addr().unwrap()).unwrap();
            let socket = OwnedFd::from(inner.accept().unwrap().0);
            let mut sshd = (daemon.command(&root))
                .stdin(socket.try_clone().unwrap())
                .stdout(socket)
                .spawn()
                .unwrap();
            let cable = Arc::clone(&cable);
            thread::spawn(move || {
                let ends = [client, server];
                thread::scope(|scope| {
                    scope.spawn(|| carry(&ends, 0, &cable));
                    carry(&ends, 1, &cable);
                });
                drop(ends);
                sshd.wait().unwrap();
            });
        }
    });
}

/// From the client if `from` is 0, else to it.
fn carry(ends: &[TcpStream; 2], from: usize, cable: &Mutex<Cable>) {
    const POLL: Duration = Duration::from_millis(20);
    let mut buffer = vec![0; 1 << 16];
    ends[from].set_nodelay(true).ok();
    ends[from].set_read_timeout(Some(5 * POLL)).unwrap();
    while !cable.lock().unwrap().is_cut {
        let length = match (&ends[from]).read(&mut buffer) {
            Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => continue,
            read => read.unwrap_or(0),
        };
        while cable.lock().unwrap().is_pulled {
            thread::sleep(POLL);
        }
        let passing = match &mut *cable.lock().unwrap() {
            Cable { is_cut: true, .. } => 0,
            Cable { breaks_at: Some(end), carried, .. } if from == 0 => {
                let passing = length.min(*end - *carried);
                *carried += passing;
                passing
            }
            _ => length,
        };
        if (&ends[1 - from]).write_all(&buffer[..passing]).is_err() || passing < length.max(1) {
            break;
        }
    }
    ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
}
