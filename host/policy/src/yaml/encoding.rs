//! Turns a file into text and back, as it was saved.

use super::{Fault, line_after};

/// Ten thousand rules take about half a megabyte.
const MAX_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
enum Units {
    Utf8,
    Utf16Le,
    Utf16Be,
}

#[derive(Clone, Copy)]
pub(crate) struct Encoding {
    units: Units,
    bom: bool,
}

pub(super) fn decode(bytes: &[u8]) -> Result<(String, Encoding), Fault> {
    if bytes.len() > MAX_BYTES {
        return Err(Fault::new(format!(
            "the file is over {} MiB",
            MAX_BYTES >> 20
        )));
    }
    // As in the YAML standard, a file with no mark is told by the zero in its first character.
    let (mut text, units) = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => {
            return Err(Fault::new("the file is UTF-32. Save it as UTF-8"));
        }
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => (utf16(bytes, u16::from_le_bytes)?, Units::Utf16Le),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => (utf16(bytes, u16::from_be_bytes)?, Units::Utf16Be),
        _ => (utf8(bytes)?, Units::Utf8),
    };
    let bom = text.starts_with('\u{feff}');
    if bom {
        text.remove(0);
    }
    Ok((text, Encoding { units, bom }))
}

fn utf8(bytes: &[u8]) -> Result<String, Fault> {
    str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
        Fault::new("this line is not valid UTF-8. Save the file as UTF-8")
            .or_at(line_after(&bytes[..error.valid_up_to()]))
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, odd) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<String, _>>()
        .ok()
        .filter(|_| odd.is_empty())
        .ok_or_else(|| Fault::new("the file is not valid UTF-16. Save it as UTF-8"))
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = [if self.bom { "\u{feff}" } else { "" }, text].concat();
        match self.units {
            Units::Utf8 => text.into_bytes(),
            Units::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Units::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
