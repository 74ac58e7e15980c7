//! A word with its quotes removed, which remembers what is still to be expanded.

use brush_parser::ParserOptions;
use brush_parser::word::{self, BraceExpressionOrText, TildeExpr, WordPiece, WordPieceWithSource};
use portcullis_sdk::{Error, Result, fs};

use crate::{unsupported, wildcard};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// The same as a glob, with brackets around each wildcard that must stay literal.
    pattern: String,
    wild: bool,
}

impl Word {
    /// A program's name or an argument.
    pub fn parse(source: &str) -> Result<Self> {
        let options = ParserOptions::default();
        let word = Self::from_pieces(word::parse(source, &options))?;
        if source.contains('{') {
            let parts = word::parse_brace_expansions(source, &options).map_err(Error::failed)?;
            if parts
                .iter()
                .flatten()
                .any(|part| matches!(part, BraceExpressionOrText::Expr(_)))
            {
                return unsupported(&format!("brace expansion (`{source}`)"));
            }
        }
        if word.wild && word.pattern.contains("[:") {
            return unsupported(&format!("named character classes in globs (`{source}`)"));
        }
        Ok(word)
    }

    /// A redirect's file.
    pub fn file(source: &str) -> Result<String> {
        match Self::parse(source)? {
            word if word.text.is_empty() => unsupported("a redirect to an empty name"),
            word if word.wild => {
                unsupported(&format!("a glob in a redirect; put `{source}` in quotes"))
            }
            word => Ok(word.text),
        }
    }

    /// The value of a variable or a here-string, where globs and braces mean nothing.
    pub fn value(source: &str, assignment: bool) -> Result<String> {
        let options = ParserOptions {
            tilde_expansion_after_colon: assignment,
            ..Default::default()
        };
        Ok(Self::from_pieces(word::parse(source, &options))?.text)
    }

    /// The text of a here-document whose end marker is not quoted.
    pub fn here_document(source: &str) -> Result<String> {
        let pieces =
            word::parse_heredoc(source, &ParserOptions::default()).map_err(Error::failed)?;
        let mut word = Self::default();
        word.add(&pieces, true)?;
        Ok(word.text)
    }

    /// The paths that the word matches, or else the word itself.
    pub fn expand(&self, cwd: &str) -> Result<Vec<String>> {
        let paths = if self.wild {
            wildcard::expand(&self.pattern, cwd)?
        } else {
            Vec::new()
        };
        Ok(if paths.is_empty() {
            vec![self.text.clone()]
        } else {
            paths
        })
    }

    fn from_pieces(
        pieces: Result<Vec<WordPieceWithSource>, brush_parser::WordParseError>,
    ) -> Result<Self> {
        let mut word = Self::default();
        word.add(&pieces.map_err(Error::failed)?, false)?;
        Ok(word)
    }

    fn add(&mut self, pieces: &[WordPieceWithSource], quoted: bool) -> Result<()> {
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) if quoted => self.push(&text.replace("\\\n", ""), true),
                WordPiece::Text(text) => self.push(text, false),
                WordPiece::SingleQuotedText(text) => self.push(text, true),
                WordPiece::DoubleQuotedSequence(inner) => self.add(inner, true)?,
                WordPiece::EscapeSequence(text) => {
                    self.push(text.strip_prefix('\\').unwrap_or(text), true)
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => self.push(&fs::home()?, true),
                WordPiece::TildeExpansion(_) => return unsupported("`~user`, `~+` or `~-`"),
                WordPiece::AnsiCQuotedText(_) => return unsupported("`$'...'` quoting"),
                WordPiece::GettextDoubleQuotedSequence(_) => {
                    return unsupported("`$\"...\"` quoting");
                }
                WordPiece::ArithmeticExpression(_) => {
                    return unsupported("arithmetic (`$((...))`)");
                }
                WordPiece::ParameterExpansion(_) => {
                    return unsupported(
                        "variable expansion (`$NAME`); put a literal `$` in single quotes",
                    );
                }
                WordPiece::CommandSubstitution(_) | WordPiece::BackquotedCommandSubstitution(_) => {
                    return unsupported(
                        "command substitution (`$(...)` or backquotes); use a pipe or a here-document",
                    );
                }
            }
        }
        Ok(())
    }

    fn push(&mut self, text: &str, quoted: bool) {
        self.text.push_str(text);
        if quoted {
            self.pattern += &glob::Pattern::escape(text);
        } else {
            self.wild |= text.contains(['*', '?', '[']);
            self.pattern += &text.replace("[^", "[!");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes_are_removed_as_in_sh() {
        for (source, text) in [
            (r#"a' $b '"c d"\ e"#, "a $b c d e"),
            (r#""\$x \" \\ \n""#, r#"$x " \ \n"#),
            ("''", ""),
            ("'~'/a~", "~/a~"),
            ("{}", "{}"),
            ("HEAD@{1}", "HEAD@{1}"),
            ("'{a,b}'", "{a,b}"),
            ("\"a$\"", "a$"),
        ] {
            assert_eq!(Word::parse(source).unwrap().text, text);
        }
    }

    #[test]
    fn only_unquoted_wildcards_make_a_glob() {
        assert!(!Word::parse(r#"'*'"?"\["#).unwrap().wild);
        assert_eq!(Word::parse("'a*'*").unwrap().pattern, "a[*]*");
    }
}
