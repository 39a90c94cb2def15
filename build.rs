//! Names the build, sets the page size for 32-bit ARM, and compiles the worker for libraries and the
//! Arm NN bridge.

#[path = "workers/library/compile.rs"]
mod library_worker;

use std::path::Path;
use std::process::Command;

use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

/// The endings of source files. Caches and an editor's backups must not change a build's name.
const SOURCES: [&str; 12] =
    ["c", "cpp", "css", "h", "html", "js", "json", "py", "rs", "s", "toml", "txt"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    name_build("BOARDCHECK_BUILD", &["src", "crates", "workers", "cpp"]);
    name_build("BOARDCHECK_ENGINE_BUILD", &["crates"]);
    // GNU ld aligns segments to 4K there, which a 64-bit kernel with 16K or 64K pages cannot load.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|architecture| architecture == "arm") {
        println!("cargo::rustc-link-arg=-Wl,-z,max-page-size=65536");
    }
    compile_library_worker();
    #[cfg(feature = "armnn")]
    armnn::build();
}

/// A toolchain that links only static programs still builds all the rest.
fn compile_library_worker() {
    let program =
        Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("library-worker");
    let is_glibc = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu");
    let compiled =
        cc::Build::new().try_get_compiler().map_err(std::io::Error::other).and_then(|tool| {
            let for_target = tool.to_command();
            let mut compiler = Command::new(for_target.get_program());
            compiler.args(for_target.get_args().filter(|&flag| flag != "-static"));
            library_worker::compile(compiler, is_glibc, Path::new("workers/library"), &program)
        });
    if let Err(cause) = compiled {
        let cause = cause.to_string().replace('\n', " ");
        println!("cargo::warning=--runtime-library will not work in this build: {cause}");
        std::fs::write(program, "").expect("the build's folder is writable");
    }
}

/// Sets `variable` to a hash of the version, and of the names and texts of the sources in `folders`.
fn name_build(variable: &str, folders: &[&str]) {
    let mut hasher = Xxh3::new();
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    // A packaged crate has no `crates`: the version pins them.
    for folder in folders.iter().filter(|folder| Path::new(folder).exists()) {
        println!("cargo::rerun-if-changed={folder}");
        let entries = WalkDir::new(folder).sort_by_file_name().into_iter();
        for entry in
            entries.filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
        {
            let path = entry.expect("the source can be listed").into_path();
            if path.is_file()
                && SOURCES.iter().any(|ending| path.extension() == Some(ending.as_ref()))
            {
                let mut text = std::fs::read(&path).expect("the source can be read");
                // Git may have changed the line ends.
                text.retain(|&byte| byte != b'\r');
                hasher.update(format!("{} {}\n", path.display(), text.len()).as_bytes());
                hasher.update(&text);
            }
        }
    }
    println!("cargo::rustc-env={variable}={:016x}", hasher.digest());
}

#[cfg(feature = "armnn")]
mod armnn {
    use std::env;
    use std::path::{Path, PathBuf};

    const BRIDGE: &str = "src/target/runtime/armnn/bridge.rs";

    /// Where an SDK keeps its libraries: as installed, as built, or as released by Arm.
    const LIBRARY_FOLDERS: [&str; 4] = ["lib", "lib64", "build", ""];

    pub fn build() {
        println!("cargo::rerun-if-env-changed=ARMNN_DIR");

        let mut compiler = cxx_build::bridge(BRIDGE);
        compiler.file("cpp/bridge.cpp").std("c++17");
        let mut sdk_libraries = None;
        if let Some(sdk) = env::var_os("ARMNN_DIR").filter(|sdk| !sdk.is_empty()) {
            let sdk = std::path::absolute(sdk).expect("the current folder exists");
            let Some(libraries) = library_folder(&sdk) else {
                println!(
                    "cargo::error=ARMNN_DIR is {}, which needs include/armnn/ArmNN.hpp, and \
                     libarmnn.so in itself or in lib/, lib64/ or build/",
                    sdk.display()
                );
                return;
            };
            // From 22.05 on, the headers of a source tree include the profiling client's.
            for headers in ["include", "profiling"] {
                compiler.flag("-isystem").flag(sdk.join(headers));
            }
            println!("cargo::rustc-link-search=native={}", libraries.display());
            // The SDK's libraries need each other, and a plain run path would not cover that.
            println!(
                "cargo::rustc-link-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN:{}",
                libraries.display()
            );
            sdk_libraries = Some(libraries);
        }

        let locate = compiler.get_compiler();
        let installed = |library: &str| match &sdk_libraries {
            Some(folder) => folder.join(format!("lib{library}.so")).exists(),
            // The compiler answers with the bare name for a library that it does not find.
            None => (locate.to_command().arg(format!("-print-file-name=lib{library}.so")).output())
                .is_ok_and(|answer| answer.stdout.starts_with(b"/")),
        };
        let mut libraries = Vec::new();
        for (library, switch) in
            [("armnnTfLiteParser", "HAVE_TFLITE_PARSER"), ("armnnOnnxParser", "HAVE_ONNX_PARSER")]
        {
            if installed(library) {
                compiler.define(switch, None);
                libraries.push(library);
            }
        }
        if libraries.is_empty() {
            println!(
                "cargo::error=found no Arm NN with a model parser for this target: install \
                 libarmnn-dev and libarmnntfliteparser-dev, or set ARMNN_DIR to an SDK"
            );
            return;
        }

        compiler.compile("boardcheck-armnn");
        for library in libraries.into_iter().chain(["armnn"]) {
            println!("cargo::rustc-link-lib=dylib={library}");
        }
    }

    fn library_folder(sdk: &Path) -> Option<PathBuf> {
        (LIBRARY_FOLDERS.iter().map(|folder| sdk.join(folder)))
            .find(|folder| folder.join("libarmnn.so").exists())
            .filter(|_| sdk.join("include/armnn/ArmNN.hpp").exists())
    }
}
