//! A "board": a real sshd on loopback, whose sessions have nothing but BusyBox.
//!
//! With `BOARDCHECK_AARCH64_BINARY` set to a static build, it calls itself aarch64 and runs that
//! build under QEMU. Otherwise it runs the program under test.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::scratch::Scratch;
use crate::support::Outcome;

/// The program that boards get, and their architecture.
pub fn board_binary() -> (PathBuf, &'static str) {
    match std::env::var_os("BOARDCHECK_AARCH64_BINARY") {
        Some(path) => (fs::canonicalize(path).expect("the AArch64 binary exists"), "aarch64"),
        None => (env!("CARGO_BIN_EXE_boardcheck").into(), std::env::consts::ARCH),
    }
}

pub struct Server {
    folder: TempDir,
    sshd: Child,
    port: u16,
    cable: Arc<Mutex<Cable>>,
}

/// The state of the relay between `ssh` and sshd.
#[derive(Default)]
pub struct Cable {
    /// Bytes so far, towards the board and back.
    pub carried: [usize; 2],
    /// Connections are closed when either count comes to this.
    pub breaks_at: [Option<usize>; 2],
    /// Nothing passes, not even the end of a connection.
    pub is_pulled: bool,
}

impl Server {
    pub fn start() -> Self {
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

        let sshd_port = listen().1;
        let settings = format!(
            "ListenAddress 127.0.0.1:{sshd_port}\nHostKey {root}/host\nPidFile none\n\
             AuthorizedKeysFile {root}/user.pub\nAuthenticationMethods publickey\nStrictModes no\n\
             Banner {root}/banner\nForceCommand exec {root}/bin/sh {root}/login\nLogLevel ERROR\n"
        );
        fs::write(format!("{root}/sshd_config"), settings).unwrap();
        // As root, sshd needs the empty folder that its service would have made.
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let arguments = ["-D", "-E", &format!("{root}/log"), "-f", &format!("{root}/sshd_config")];
        let sshd = Command::new(installed("sshd")).args(arguments).spawn().unwrap();
        let (listener, port) = listen();
        let server = Self { folder, sshd, port, cable: Arc::default() };
        wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", sshd_port)).is_ok());
        relay(listener, sshd_port, Arc::clone(&server.cable));
        server.claim_to_be(board_binary().1);
        server.emulate_with(&match board_binary().1 {
            std::env::consts::ARCH => String::new(),
            _ => format!("{} -cpu cortex-a53", installed("qemu-aarch64").display()),
        });
        server
    }

    /// Writes the login script, which is as noisy as a real one.
    pub fn emulate_with(&self, emulator: &str) {
        let root = self.folder.path().display();
        let login = format!(
            "printf 'Welcome!\\n{{ \\377 no line end'; echo 'no mail' >&2; cd {root}/home\n\
             exec env -i PATH={root}/bin HOME={root}/home BOARDCHECK_EMULATOR='{emulator}' \
             {root}/bin/sh -c \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        fs::write(format!("{root}/login"), login).unwrap();
    }

    /// Lets commands in `scratch` reach this server as `name`.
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
        let earlier = fs::read_to_string(scratch.path("ssh_config")).unwrap_or_default();
        scratch.write("ssh_config", earlier + &entry);
    }

    /// Puts a script in the place of one of BusyBox's commands.
    pub fn replace(&self, command: &str, script: &str) {
        let path = self.folder.path().join("bin").join(command);
        fs::remove_file(&path).unwrap();
        fs::write(&path, format!("#!{}/bin/sh\n{script}\n", self.folder.path().display())).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn claim_to_be(&self, machine: &str) {
        self.replace("uname", &format!("[ $1 = -m ] && echo {machine} || echo board"));
    }

    /// Changes the cable, whose counts start again.
    pub fn rewire(&self, cable: Cable) {
        *self.cable.lock().unwrap() = cable;
    }

    pub fn is_cut_off(&self) -> bool {
        let cable = self.cable.lock().unwrap();
        cable.breaks_at[1] == Some(cable.carried[1])
    }

    /// Ends sshd and its connections.
    pub fn stop(&mut self) {
        self.sshd.kill().and_then(|()| self.sshd.wait()).ok();
        self.rewire(Cable { breaks_at: [Some(0); 2], ..Cable::default() });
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
        assert!(start.elapsed() < Duration::from_secs(90), "it never happened that {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

fn installed(program: &str) -> PathBuf {
    let folders = std::env::var("PATH").unwrap() + ":/usr/sbin";
    let mut paths = folders.split(':').map(|folder| Path::new(folder).join(program));
    paths.find(|path| path.is_file()).unwrap_or_else(|| panic!("{program} is not installed"))
}

fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn relay(listener: TcpListener, sshd_port: u16, cable: Arc<Mutex<Cable>>) {
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", sshd_port)) else { continue };
            let ends = Arc::new([client, server]);
            for from in [0, 1] {
                let (ends, cable) = (Arc::clone(&ends), Arc::clone(&cable));
                thread::spawn(move || carry(&ends, from, &cable));
            }
        }
    });
}

fn carry(ends: &[TcpStream; 2], from: usize, cable: &Mutex<Cable>) {
    let mut buffer = vec![0; 1 << 16];
    ends[from].set_nodelay(true).ok();
    loop {
        let length = (&ends[from]).read(&mut buffer).unwrap_or(0);
        while cable.lock().unwrap().is_pulled {
            thread::sleep(Duration::from_millis(20));
        }
        let passing = {
            let mut cable = cable.lock().unwrap();
            let room = cable.breaks_at[from].unwrap_or(usize::MAX) - cable.carried[from];
            cable.carried[from] += length.min(room);
            length.min(room)
        };
        if (&ends[1 - from]).write_all(&buffer[..passing]).is_err() || passing < length.max(1) {
            return ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
        }
    }
}
