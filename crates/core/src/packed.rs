//! Text that is held for every object and seldom read: its jobs and its status.

use std::fmt;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Such texts are nine tenths alike, so each is compressed against a usual status and job. The sample decides only how
/// much memory that saves, and no packed text leaves the process.
const SAMPLE: &[u8] = include_bytes!("packed_sample.txt");

/// Two are equal where their texts are.
#[derive(Clone, PartialEq)]
pub struct Packed(Box<[u8]>);

impl Packed {
    pub fn text(&self) -> String {
        let bytes = decompress_size_prepended_with_dict(&self.0, SAMPLE).expect("it was packed here");
        String::from_utf8(bytes).expect("it was text")
    }
}

impl From<&str> for Packed {
    fn from(text: &str) -> Self {
        // Copied, because a buffer that shrinks in place leaves a hole behind each of them.
        Self(compress_prepend_size_with_dict(text.as_bytes(), SAMPLE).as_slice().into())
    }
}

impl fmt::Debug for Packed {
    /// A job may hold a password.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} packed bytes", self.0.len())
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text())
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(String::deserialize(deserializer)?.as_str().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_and_is_stored_as_itself() {
        let (sample, mut random) = (str::from_utf8(SAMPLE).unwrap(), fastrand::Rng::with_seed(1));
        let mut mixed = || format!("{}{}", &sample[random.usize(..sample.len())..], random.char(..));
        let long: String = std::iter::repeat_with(&mut mixed).take(200).collect();
        for text in ["", "a", "é\0\n", sample, &mixed(), &long] {
            let packed = Packed::from(text);
            assert_eq!(packed.text(), text);
            assert_eq!(serde_json::to_value(&packed).unwrap(), text);
            assert_eq!(serde_json::from_value::<Packed>(text.into()).unwrap(), packed);
        }
    }
}
