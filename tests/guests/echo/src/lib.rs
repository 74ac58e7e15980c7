//! A component that has never heard of Portcullis: no SDK and no manifest. It also runs on bare
//! wasmtime, which makes it the benchmarks' baseline.

wit_bindgen::generate!();

struct Echo;
export!(Echo);

impl exports::test::echo::tools::Guest for Echo {
    fn echo(text: String) -> String {
        text
    }

    fn read(path: String) -> Result<String, String> {
        std::fs::read_to_string(path).map_err(|error| error.to_string())
    }
}
