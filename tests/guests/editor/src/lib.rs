//! The plugin of the embedding example, `host/core/examples/editor.rs`.

use std::io::Write;

use portcullis_sdk::{Error, Result};

struct Editor;
portcullis_sdk::plugin!(Editor);

impl exports::example::editor::tools::Guest for Editor {
    fn set_scene(path: String, scene: String) -> Result<()> {
        example::editor::project::set_main_scene(&path, &scene).map_err(Error::Failed)
    }

    fn append(path: String, line: String) -> Result<()> {
        let mut file = std::fs::File::options()
            .append(true)
            .create(true)
            .open(path)?;
        Ok(writeln!(file, "{line}")?)
    }
}
