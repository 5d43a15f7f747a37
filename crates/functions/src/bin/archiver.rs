use evenkeel_functions::{Consumer, runtime};

fn main() -> anyhow::Result<()> {
    runtime::consumer(Consumer::Archiver)
}
