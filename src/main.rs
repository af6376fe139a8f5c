fn main() -> std::process::ExitCode {
    taintfs::cli::main()
}
