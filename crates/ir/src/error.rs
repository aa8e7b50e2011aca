//! The one error type: a cause, and as much of a place as is known.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::Value;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Boxed, so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    message: String,
    excerpt: Option<Excerpt>,
    origin: Option<Value>,
    place: Vec<String>,
    help: Vec<String>,
}

/// Part of one source line, and the bytes of it that are at fault.
#[derive(Clone, Debug)]
struct Excerpt {
    path: String,
    line_number: usize,
    line: String,
    marked: Range<usize>,
}

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    /// Points at the bytes `span` of a text file.
    #[must_use]
    pub fn in_source(mut self, path: &str, source: &[u8], span: Range<usize>) -> Self {
        let start = span.start.min(source.len());
        let line_start = source[..start].iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
        let line_end =
            source[start..].iter().position(|byte| b"\r\n".contains(byte)).map_or(source.len(), |end| start + end);
        let end = span.end.clamp(start, line_end);
        let [before, marked, after] =
            [line_start..start, start..end, end..line_end].map(|part| String::from_utf8_lossy(&source[part]));
        self.0.excerpt = Some(Excerpt {
            path: path.to_owned(),
            line_number: 1 + source[..line_start].iter().filter(|&&byte| byte == b'\n').count(),
            line: format!("{before}{marked}{after}"),
            marked: before.len()..before.len() + marked.len(),
        });
        self
    }

    /// Blames an instruction of the function as read. The driver turns that into a place.
    #[must_use]
    pub fn at(mut self, origin: Value) -> Self {
        self.0.origin = self.0.origin.or(origin.get());
        self
    }

    /// Names a place in words, innermost first: "in function `main`".
    #[must_use]
    pub fn with_place(mut self, place: impl Into<String>) -> Self {
        self.0.place.push(place.into());
        self
    }

    /// Says what to do about it.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help.push(help.into());
        self
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The message with its places, on one line.
    pub fn title(&self) -> String {
        self.0.place.iter().fold(self.0.message.clone(), |title, place| format!("{title}, {place}"))
    }

    /// Whether it shows a line of the source.
    pub fn has_excerpt(&self) -> bool {
        self.0.excerpt.is_some()
    }

    pub fn origin(&self) -> Option<Value> {
        self.0.origin
    }

    /// The text of the error, worded as a warning.
    pub fn to_warning(&self) -> String {
        self.render(Level::WARNING)
    }

    fn render(&self, level: Level<'_>) -> String {
        let Details { excerpt, help, .. } = &*self.0;
        let title = self.title();
        let excerpt = excerpt.iter().map(|excerpt| {
            Snippet::source(&excerpt.line)
                .path(&excerpt.path)
                .line_start(excerpt.line_number)
                .annotation(AnnotationKind::Primary.span(excerpt.marked.clone()))
        });
        let help = help.iter().map(|help| Level::HELP.message(help));
        Renderer::plain().render(&[level.primary_title(title).elements(excerpt).elements(help)])
    }
}

/// The whole report, beginning with `error:`.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Level::ERROR))
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($format:tt)*) => {
        return Err($crate::Error::new(format!($($format)*)))
    };
}
