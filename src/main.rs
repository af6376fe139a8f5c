fn main() -> std::process::ExitCode {
    taintfs::tools::cli::main()
}
