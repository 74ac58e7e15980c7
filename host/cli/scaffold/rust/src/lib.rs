use portcullis_sdk::{Result, log};

struct Plugin;
portcullis_sdk::plugin!(Plugin);

impl exports::local::plugin::tools::Guest for Plugin {
    fn greet(name: Option<String>) -> Result<String> {
        let name = name.as_deref().unwrap_or("world");
        log::info(&format!("greeting {name}"));
        Ok(format!("Hello, {name}!"))
    }
}
