fn main() -> anyhow::Result<()> {
    evenkeel_functions::runtime::api()
}
