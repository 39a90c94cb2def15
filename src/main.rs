//! The `boardcheck` program.

#[global_allocator]
static ALLOCATOR: boardcheck::Allocator = boardcheck::Allocator;

fn main() -> std::process::ExitCode {
    boardcheck::Allocator::adapt_to_limits();
    boardcheck::run_command_line()
}
