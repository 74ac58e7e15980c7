//! Sees through programs that only start another, so that a deny also holds behind `env` or
//! `sh -c`. This is a first line: the kernel confines whatever a child starts by other means.

/// Past this many wrappers in a row, the command is refused unread.
pub(crate) const MAX_DEPTH: usize = 32;

/// Each wrapper, its short options that take a value, and how many operands precede the command.
const WRAPPERS: [(&str, &str, usize); 24] = [
    ("builtin", "", 0),
    ("busybox", "", 0),
    ("caffeinate", "tw", 0),
    ("chroot", "", 1),
    ("chrt", "TPD", 1),
    ("command", "", 0),
    ("env", "uCaP", 0),
    ("exec", "a", 0),
    ("flock", "wE", 1),
    ("ionice", "cnpPu", 0),
    ("ltrace", "eopsu", 0),
    ("nice", "n", 0),
    ("nohup", "", 0),
    ("nsenter", "tSG", 0),
    ("prlimit", "op", 0),
    ("setsid", "", 0),
    ("stdbuf", "ioe", 0),
    ("strace", "eopsuEPab", 0),
    ("taskset", "", 1),
    ("time", "fo", 0),
    ("timeout", "ks", 1),
    ("unshare", "RwSG", 0),
    ("watch", "n", 0),
    ("xargs", "adEILnPs", 0),
];

const SHELLS: [&str; 10] = [
    "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "sh", "tcsh", "zsh",
];

const INTERPRETERS: [&str; 36] = [
    "awk",
    "bun",
    "bunx",
    "deno",
    "eval",
    "expect",
    "gawk",
    "gdb",
    "guile",
    "irb",
    "java",
    "julia",
    "lua",
    "luajit",
    "mawk",
    "node",
    "nodejs",
    "npx",
    "nu",
    "osascript",
    "parallel",
    "perl",
    "php",
    "pipx",
    "pnpx",
    "pwsh",
    "pypy",
    "python",
    "r",
    "rscript",
    "ruby",
    "script",
    "ssh",
    "tclsh",
    "tsx",
    "uvx",
];

/// Words that can come before a command in a shell script.
const KEYWORDS: [&str; 10] = [
    "!", "{", "do", "elif", "else", "eval", "if", "then", "until", "while",
];

pub(crate) fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

fn among(names: &[&str], name: &str) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

fn wrapper(name: &str) -> Option<(&'static str, usize)> {
    let found = WRAPPERS
        .iter()
        .find(|(known, ..)| known.eq_ignore_ascii_case(name));
    found.map(|(_, valued, operands)| (*valued, *operands))
}

fn starts_command(find_option: &str) -> bool {
    matches!(find_option, "-exec" | "-execdir" | "-ok" | "-okdir")
}

pub(crate) fn runs_anything(name: &str, args: &[String]) -> bool {
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    wrapper(name).is_some()
        || among(&SHELLS, unversioned)
        || among(&INTERPRETERS, unversioned)
        || (name == "find" && args.iter().any(|arg| starts_command(arg)))
}

/// Visits a command, and each one that it would start, as a file name and arguments.
/// Returns false if there were too many wrappers to see through.
pub(crate) fn commands(
    name: &str,
    args: &[String],
    visit: &mut dyn FnMut(&str, &[String]),
) -> bool {
    let unread = MAX_DEPTH * args.iter().map(|arg| arg.len() + 1).sum::<usize>();
    Reader { visit, unread }.command(name, args, &mut { MAX_DEPTH })
}

struct Reader<'a> {
    visit: &'a mut dyn FnMut(&str, &[String]),
    /// The bytes of script that may still be read, since scripts within scripts multiply.
    unread: usize,
}

impl Reader<'_> {
    /// `left` is shared by every reading of the same words, which keeps the work linear.
    fn command(&mut self, name: &str, args: &[String], left: &mut usize) -> bool {
        let Some(less) = left.checked_sub(1) else {
            return false;
        };
        *left = less;
        (self.visit)(name, args);
        if let Some((valued, operands)) = wrapper(name) {
            self.wrapped(name, args, valued, operands, left)
        } else if among(&SHELLS, name) {
            let takes_script =
                |arg: &String| arg.starts_with('-') && !arg.starts_with("--") && arg.contains('c');
            let mut after = args.iter().skip_while(|arg| !takes_script(arg));
            let script = after
                .find(|arg| !arg.starts_with(['-', '+']) && !among(&["pipefail", "errexit"], arg));
            script.is_none_or(|script| self.script(script, *left))
        } else if name == "find" {
            let mut commands = args.split(|arg| starts_command(arg)).skip(1);
            commands.all(|words| self.words(words, &mut { *left }))
        } else {
            true
        }
    }

    fn words(&mut self, words: &[String], left: &mut usize) -> bool {
        words
            .split_first()
            .is_none_or(|(program, args)| self.command(file_name(program), args, left))
    }

    fn wrapped(
        &mut self,
        name: &str,
        args: &[String],
        valued: &str,
        mut operands: usize,
        left: &mut usize,
    ) -> bool {
        // After a long option we cannot tell its value from the command, so a word is read as both.
        let mut maybe_value = false;
        let mut rest = args;
        while let Some((word, after)) = rest.split_first() {
            let from_here = std::mem::replace(&mut rest, after);
            if name == "command" && matches!(word.as_str(), "-v" | "-V") {
                break;
            } else if let Some(text) = inline_command(name, word) {
                let words = [text].into_iter().chain(after.iter().map(String::as_str));
                return self.script(
                    &format!("env {}", words.collect::<Vec<_>>().join(" ")),
                    *left,
                );
            } else if let Some(long) = word.strip_prefix("--") {
                maybe_value = !long.is_empty() && !long.contains('=');
            } else if let Some(letters) = word.strip_prefix('-') {
                maybe_value = false;
                if letters
                    .find(|c| valued.contains(c))
                    .is_some_and(|at| at + 1 == letters.len())
                {
                    rest = after.get(1..).unwrap_or_default();
                }
            } else if name == "env" && word.contains('=') {
                maybe_value = false;
            } else if operands > 0 {
                // If that was a value, the next word is the operand and the one after is the command.
                operands -= 1;
            } else {
                let seen = match name {
                    "watch" if !maybe_value => self.script(&from_here.join(" "), *left),
                    _ => self.words(from_here, left),
                };
                if !seen || !std::mem::take(&mut maybe_value) {
                    return seen;
                }
            }
        }
        true
    }

    fn script(&mut self, script: &str, left: usize) -> bool {
        let Some(unread) = self.unread.checked_sub(script.len()) else {
            return false;
        };
        self.unread = unread;
        simple_commands(script).iter().all(|words| {
            let is_prelude =
                |word: &&String| KEYWORDS.contains(&word.as_str()) || word.contains('=');
            self.words(
                &words[words.iter().take_while(is_prelude).count()..],
                &mut { left },
            )
        })
    }
}

/// The text attached to an option that takes a whole command as one string.
fn inline_command<'a>(name: &str, option: &'a str) -> Option<&'a str> {
    let (short, long) = match name {
        "env" => ("-S", "--split-string"),
        "flock" => ("-c", "--command"),
        _ => return None,
    };
    option
        .strip_prefix(short)
        .or_else(|| Some(option.strip_prefix(long)?.trim_start_matches('=')))
}

/// The words of each command in a shell script, split at the operators outside quotes.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let (mut quote, mut escaped) = (None, false);
    let ends_command = |c: char| {
        match c {
            _ if escaped => escaped = false,
            '\\' if quote != Some('\'') => escaped = true,
            _ if quote == Some(c) => quote = None,
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ => return quote.is_none() && ";&|()`\n".contains(c),
        }
        false
    };
    script
        .split(ends_command)
        .map(|command| shlex::Shlex::new(command).collect())
        .collect()
}
