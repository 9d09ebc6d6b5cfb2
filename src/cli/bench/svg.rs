//! The parts that the benchmarks' charts are made of.

pub const COLOURS: [&str; 5] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"];
pub const BAR_PITCH: usize = 16;
pub const BOLD: &str = "font-weight=\"bold\"";

pub fn text(x: usize, y: usize, style: &str, content: &str) -> String {
    let content = content
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(char::is_control, " ");
    format!("<text x=\"{x}\" y=\"{y}\" {style}>{content}</text>\n")
}

pub fn bar(x: usize, y: usize, width: usize, colour: &str) -> String {
    format!(
        "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{}\" fill=\"{colour}\"/>\n",
        BAR_PITCH - 3
    )
}

pub fn document(width: usize, height: usize, body: &str) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"sans-serif\" font-size=\"12\">\n<rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>\n{body}</svg>\n"
    )
}
