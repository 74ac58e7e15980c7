//! The `echo` test guest, as an ACT component.

use act_sdk::prelude::*;

#[act_component]
mod component {
    use super::*;

    #[act_tool(description = "Returns its argument.", read_only)]
    fn echo(text: String) -> ActResult<String> {
        Ok(text)
    }

    #[act_tool(description = "Returns a file's text.", read_only)]
    fn read(path: String) -> ActResult<String> {
        std::fs::read_to_string(path).map_err(|error| ActError::internal(error.to_string()))
    }
}
