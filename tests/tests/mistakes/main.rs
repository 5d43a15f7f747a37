//! A mistake in a declaration is reported where it was made. `UPDATE_EXPECT=1` rewrites the expected errors.
//!
//! The other files here must not compile. They are examples of this package, so Cargo reuses the dependencies that
//! it has just built, where `trybuild` would compile the AWS SDK again.

use std::process::Command;

use expect_test::expect_file;

fn errors_in(example: &str) -> String {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--workspace", "--features=evenkeel-tests/mistakes", "--example", example])
        .args(["--quiet", "--color=never", "--message-format=short"])
        .output()
        .unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn each_mistake_is_reported_in_its_place() {
    for example in ["against_the_table", "in_a_write", "in_the_declaration"] {
        expect_file![format!("{example}.txt")].assert_eq(&errors_in(example));
    }
}
