//! The HTML file: its style, its script, and its data as compressed blocks.
//!
//! Names from a profile are only in the blocks, which hold nothing but the letters of Base64, and in the title.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::script;

/// By this an earlier page is known.
pub const START: &str = "<!doctype html>\n<!-- Written by popmeter html. -->\n";

const TEMPLATE: &str = include_str!("../../explorer/page.html");
const STYLES: [&str; 4] = [
    include_str!("../../explorer/style/page.css"),
    include_str!("../../explorer/style/panes.css"),
    include_str!("../../explorer/style/charts.css"),
    include_str!("../../explorer/style/print.css"),
];

pub fn packed(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(4));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("memory takes any bytes")
}

pub fn packed_json(value: &impl serde::Serialize) -> Vec<u8> {
    packed(&serde_json::to_vec(value).expect("the page's data has only strings as keys"))
}

pub fn encoded_size(bytes: usize) -> usize {
    bytes.div_ceil(3) * 4
}

pub fn decoded_size(letters: usize) -> usize {
    letters / 4 * 3
}

pub struct Page {
    /// Up to the last block so far, and after that.
    text: String,
    end: String,
}

impl Page {
    pub fn new(title: &str) -> Self {
        let title = popmeter_cube::storable(title).replace('&', "&amp;").replace('<', "&lt;");
        let (start, end) = TEMPLATE.split_once("<!-- data -->").expect("the template has a place for the data");
        let start = start.trim_start_matches("<!doctype html>\n").replace("/* style */", &STYLES.concat());
        Self {
            text: START.to_owned() + &start.replace("<title></title>", &format!("<title>{title}</title>")),
            end: end.replace("/* script */", &script::joined()),
        }
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.end.len()
    }

    pub fn add(&mut self, id: &str, block: &[u8]) {
        self.text += &format!("<script type=\"application/gzip\" id=\"{id}\">");
        BASE64_STANDARD.encode_string(block, &mut self.text);
        self.text += "</script>\n";
    }

    pub fn finish(self) -> String {
        self.text + &self.end
    }
}
