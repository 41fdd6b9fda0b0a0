//! The HTML file: the template in `cli/explorer`, filled with the `style`, the `script` and blocks of data.
//!
//! Names from a profile cannot inject markup. They occur only in the blocks, which hold nothing but Base64, and in the
//! title, which is escaped.

#[cfg(test)]
mod metric_name_tests;
mod script;
mod style;

use base64::prelude::{BASE64_STANDARD, Engine};

/// How every page starts. An earlier page, which may be replaced, is recognised by this.
pub const START: &str = "<!doctype html>\n<!-- Written by popmeter html. -->\n";

const TEMPLATE: &str = include_str!("../../../../explorer/page.html");

/// A page to which data blocks are being added.
pub struct HtmlPage {
    /// The page up to and including the last block so far.
    text: String,
    /// The rest of the page, with the script.
    end: String,
}

impl HtmlPage {
    pub fn new(title: &str) -> Self {
        let title = popmeter_cube::storable(title).replace('&', "&amp;").replace('<', "&lt;");
        let (start, end) = TEMPLATE.split_once("<!-- data -->").expect("the template has a place for the data");
        let start = start.trim_start_matches("<!doctype html>\n").replace("/* style */", &style::joined());
        Self {
            text: START.to_owned() + &start.replace("<title></title>", &format!("<title>{title}</title>")),
            end: end.replace("/* script */", &script::joined()),
        }
    }

    /// The size in bytes that the page would have if it were finished now.
    pub fn size(&self) -> usize {
        self.text.len() + self.end.len()
    }

    /// Adds a block of gzipped data, which the script finds by its `id`.
    pub fn add(&mut self, id: &str, block: &[u8]) {
        self.text += &format!("<script type=\"application/gzip\" id=\"{id}\">");
        BASE64_STANDARD.encode_string(block, &mut self.text);
        self.text += "</script>\n";
    }

    pub fn finish(self) -> String {
        self.text + &self.end
    }
}
