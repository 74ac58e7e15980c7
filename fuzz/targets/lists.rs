//! A reviewed list is read or refused, and reads the same with a BOM, in UTF-16 and with CRLF.
#![no_main]

#[path = "../../host/core/src/addon/setup.rs"]
mod addon;
#[path = "../../host/core/src/error.rs"]
mod error;
#[path = "../../host/core/src/install/reviewed_list.rs"]
mod reviewed_list;

use error::{Error, Result};
use portcullis_policy::printable;
use reviewed_list::ReviewedList;

// What the list's module names in the rest of the host, which would bring in a compiler.
type Home = std::path::PathBuf;
mod bundled {
    pub const REVIEWED_LIST: &[u8] = b"";
}
mod home {
    pub fn check_format(_: &std::path::Path, _: u32, _: u32) -> crate::Result<()> {
        Ok(())
    }
}

fn read(bytes: &[u8]) -> Option<String> {
    let list = ReviewedList::parse("reviewed.yaml".as_ref(), bytes).inspect_err(|why| {
        for line in why.to_string().split('\n') {
            assert_eq!(printable(line), line);
        }
    });
    Some(serde_json::to_string(&list.ok()?).unwrap())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let plain = read(bytes);
    let text = str::from_utf8(bytes).ok();
    if let Some(text) = text.filter(|text| !text.contains(['\0', '\r', '\u{feff}'])) {
        let marked = format!("\u{feff}{text}");
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(marked.as_bytes()), plain);
        assert_eq!(read(&wide), plain);
        assert_eq!(read(text.replace('\n', "\r\n").as_bytes()), plain);
    }
});
