//! The `gridstride` command.

fn main() -> std::process::ExitCode {
    gridstride_cli::main(std::env::args_os(), &gridstride_cli::mpi).into()
}
