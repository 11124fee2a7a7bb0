//! What the kernel language refuses, and how it says so. `TRYBUILD=overwrite` renews the snapshots.

#[test]
#[ignore = "it builds the workspace once more"]
fn mistakes_are_compile_errors_on_the_users_line() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
