//! Reads /proc and /sys. Any file there may be missing, and tests supply trees of their own.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

pub struct System {
    root: PathBuf,
}

impl System {
    pub fn real() -> Self {
        Self { root: "/".into() }
    }

    /// A file's text without its line end or final zero byte, unless that leaves nothing.
    pub fn text(&self, path: &str) -> Option<String> {
        let bytes = fs::read(self.root.join(path)).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        Some(text.trim_end_matches('\0').trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn cpuinfo(&self) -> String {
        self.text("proc/cpuinfo").unwrap_or_default()
    }

    pub fn number<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    /// The sum of some `fields` of a process's `stat` file, as the kernel's manual numbers them.
    pub fn stat(&self, process: &str, fields: Range<usize>) -> Option<u64> {
        let line = self.text(&format!("{process}/stat"))?;
        // The second field is a name, which may hold anything.
        let later = Vec::from_iter(line.rsplit_once(')')?.1.split_whitespace());
        fields.map(|field| later.get(field - 3)?.parse::<u64>().ok()).sum()
    }

    /// What a program prints, if it is there and succeeds.
    pub fn output_of(&self, program: &str, arguments: &[&str]) -> Option<String> {
        let output = Command::new(self.root.join(program)).args(arguments).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    /// The board's name in its device tree.
    pub fn board(&self) -> Option<String> {
        self.text("sys/firmware/devicetree/base/model")
    }

    /// One of a core's clock rates, which the kernel gives in kHz.
    pub fn megahertz(&self, core: usize, file: &str) -> Option<u32> {
        self.number::<u32>(&core_file(core, &format!("cpufreq/{file}"))).map(|rate| rate / 1000)
    }

    /// The paths in `folder` whose names start with `prefix`.
    pub fn entries(&self, folder: &str, prefix: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names
            .filter(|name| name.starts_with(prefix))
            .map(|name| format!("{folder}/{name}"))
            .collect()
    }
}

pub fn core_file(core: usize, file: &str) -> String {
    format!("sys/devices/system/cpu/cpu{core}/{file}")
}

#[cfg(test)]
pub mod sample {
    use std::fmt::Display;

    use super::*;

    /// A made-up root folder.
    pub struct Tree(tempfile::TempDir);

    impl Tree {
        pub fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        pub fn with(self, path: &str, content: impl Display) -> Self {
            let path = self.0.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{content}\n")).unwrap();
            self
        }

        /// Another process makes the copy that runs: a file that this one has had open for writing
        /// may still be open in a child that another thread forked.
        pub fn with_script(self, path: &str, script: &str) -> Self {
            let tree = self.with("script", format!("#!/bin/sh\n{script}"));
            let mut install = Command::new("install");
            install.current_dir(tree.0.path()).args(["-D", "script", path]);
            assert!(install.status().unwrap().success());
            tree
        }

        /// Adds `file` for cores 0, 1 and so on.
        pub fn with_cores(self, file: &str, contents: &[impl Display]) -> Self {
            let cores = contents.iter().enumerate();
            cores.fold(self, |tree, (core, content)| tree.with(&core_file(core, file), content))
        }

        pub fn system(&self) -> System {
            System { root: self.0.path().into() }
        }
    }

    /// The cpuinfo of a board whose cores have these of Arm's part numbers.
    pub fn arm_cpuinfo(parts: &[u32]) -> String {
        let core = |(core, part): (usize, &u32)| {
            format!(
                "processor\t: {core}\nmodel name\t: ARMv8 Processor rev 4 (v8l)\n\
                 CPU implementer\t: 0x41\nCPU part\t: {part:#05x}\n\n"
            )
        };
        parts.iter().enumerate().map(core).collect::<String>() + "Hardware\t: BCM2835\n"
    }
}
