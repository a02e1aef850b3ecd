fn main() -> std::process::ExitCode {
    audit_proc::run_cli()
}
