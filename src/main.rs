fn main() -> std::process::ExitCode {
    confgap::cli::main()
}
