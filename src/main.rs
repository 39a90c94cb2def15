//! The `boardcheck` program.

fn main() -> std::process::ExitCode {
    boardcheck::run_command_line()
}
