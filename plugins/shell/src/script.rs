//! Parses a command line into steps, and refuses by name all that a step cannot express.

use brush_parser::ast::{
    self, AssignmentName, AssignmentValue, CommandPrefixOrSuffixItem as Item, CompoundCommand,
    PipelineOperator, SeparatorOperator,
};
use brush_parser::{Parser, ParserOptions};
use portcullis_sdk::process::{Sink, Source};
use portcullis_sdk::{Error, Result};

use crate::streams::Streams;
use crate::unsupported;
use crate::word::Word;

const MAX_BYTES: usize = 1 << 20;

/// These act on a shell's own state, so no program can stand in for them.
const BUILTINS: [&str; 32] = [
    ".", ":", "alias", "bg", "break", "builtin", "command", "continue", "declare", "eval", "exec",
    "exit", "export", "fg", "hash", "jobs", "local", "popd", "pushd", "read", "readonly", "return",
    "set", "shift", "shopt", "source", "trap", "type", "ulimit", "umask", "unset", "wait",
];

#[derive(Debug, PartialEq)]
pub struct Step {
    pub when: When,
    pub work: Work,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Always,
    AfterSuccess,
    AfterFailure,
}

#[derive(Debug, PartialEq)]
pub enum Work {
    Cd(Word),
    Pipeline(Vec<Program>),
}

#[derive(Debug, PartialEq)]
pub struct Program {
    pub env: Vec<(String, String)>,
    /// The name, then the arguments. Never empty.
    pub words: Vec<Word>,
    pub streams: Streams,
}

pub fn parse(command: &str) -> Result<Vec<Step>> {
    if command.len() > MAX_BYTES {
        return Err(Error::failed(
            "The command is longer than 1 MiB. Nothing was run.",
        ));
    }
    // A script saved on Windows would otherwise put a CR in the last word of every line.
    let all_crlf = command.matches('\n').count() == command.matches("\r\n").count();
    let command = if all_crlf {
        command.replace("\r\n", "\n")
    } else {
        command.into()
    };
    let command = command.trim_start_matches('\u{feff}');

    let options = ParserOptions {
        enable_extended_globbing: false,
        ..Default::default()
    };
    let parsed = Parser::new(command.as_bytes(), &options).parse_program();
    let invalid = |error| {
        Error::failed(format!(
            "The command is not valid: {error}. Nothing was run."
        ))
    };
    let mut steps = Vec::new();
    for item in parsed
        .map_err(invalid)?
        .complete_commands
        .iter()
        .flat_map(|list| &list.0)
    {
        if matches!(item.1, SeparatorOperator::Async) {
            return unsupported("background jobs (`&`)");
        }
        for (index, (operator, pipeline)) in item.0.iter().enumerate() {
            let when = match operator {
                _ if index == 0 => When::Always,
                PipelineOperator::And => When::AfterSuccess,
                PipelineOperator::Or => When::AfterFailure,
            };
            steps.push(Step {
                when,
                work: work(pipeline)?,
            });
        }
    }
    if steps.is_empty() {
        return Err(Error::failed("The command is empty."));
    }
    Ok(steps)
}

fn work(pipeline: &ast::Pipeline) -> Result<Work> {
    if pipeline.timed.is_some() {
        return unsupported("`time`");
    }
    if pipeline.bang {
        return unsupported("negation (`!`)");
    }
    let commands = pipeline.seq.iter().enumerate();
    let programs =
        commands.map(|(index, command)| program(command, index + 1 == pipeline.seq.len()));
    let programs = programs.collect::<Result<Vec<_>>>()?;
    if programs.iter().all(|program| program.words[0].text != "cd") {
        return Ok(Work::Pipeline(programs));
    }
    let [
        Program {
            env,
            words,
            streams,
        },
    ] = &programs[..]
    else {
        return unsupported("`cd` inside a pipeline");
    };
    let plain = Streams {
        stdin: Source::Pipe,
        stdout: Sink::Pipe,
        stderr: Sink::Other,
    };
    match &words[1..] {
        _ if !env.is_empty() || *streams != plain => unsupported("variables or redirects on `cd`"),
        [] => Ok(Work::Cd(Word::parse("~")?)),
        [folder] if !folder.text.starts_with('-') => Ok(Work::Cd(folder.clone())),
        _ => unsupported("`cd` with an option, `-` or several folders"),
    }
}

fn program(command: &ast::Command, last: bool) -> Result<Program> {
    let simple = match command {
        ast::Command::Simple(simple) => simple,
        ast::Command::Function(_) => return unsupported("functions"),
        ast::Command::ExtendedTest(..) => return unsupported("`[[ ... ]]`"),
        ast::Command::Compound(compound, _) => return unsupported(name_of(compound)),
    };
    let (mut env, mut redirects) = (Vec::new(), Vec::new());
    let mut words = simple
        .word_or_name
        .iter()
        .map(|name| Word::parse(&name.value))
        .collect::<Result<Vec<_>>>()?;
    if let Some(name) = words
        .first()
        .filter(|name| BUILTINS.contains(&name.text.as_str()))
    {
        return unsupported(&format!("the builtin `{}`", name.text));
    }
    let before = simple
        .prefix
        .iter()
        .flat_map(|prefix| &prefix.0)
        .map(|item| (item, true));
    let after = simple
        .suffix
        .iter()
        .flat_map(|suffix| &suffix.0)
        .map(|item| (item, false));
    for (item, before_name) in before.chain(after) {
        match item {
            Item::IoRedirect(redirect) => redirects.push(redirect),
            Item::AssignmentWord(assignment, _) if before_name => env.push(variable(assignment)?),
            Item::Word(word) | Item::AssignmentWord(_, word) => {
                words.push(Word::parse(&word.value)?)
            }
            Item::ProcessSubstitution(..) => return unsupported("process substitution (`<(...)`)"),
        }
    }
    match (words.is_empty(), env.is_empty()) {
        (true, true) => unsupported("a redirect with no command"),
        (true, false) => unsupported("shell variables; write `NAME=value command`"),
        _ => Ok(Program {
            env,
            words,
            streams: Streams::new(&redirects, last)?,
        }),
    }
}

fn variable(assignment: &ast::Assignment) -> Result<(String, String)> {
    match (&assignment.name, &assignment.value) {
        _ if assignment.append => unsupported("`+=`"),
        (AssignmentName::VariableName(name), AssignmentValue::Scalar(value)) => {
            Ok((name.clone(), Word::value(&value.value, true)?))
        }
        _ => unsupported("arrays"),
    }
}

fn name_of(compound: &CompoundCommand) -> &'static str {
    match compound {
        CompoundCommand::Arithmetic(_) => "arithmetic (`((...))`)",
        CompoundCommand::ArithmeticForClause(_) | CompoundCommand::ForClause(_) => "`for` loops",
        CompoundCommand::BraceGroup(_) => "command groups (`{ ...; }`)",
        CompoundCommand::Subshell(_) => "subshells (`(...)`)",
        CompoundCommand::CaseClause(_) => "`case`",
        CompoundCommand::IfClause(_) => "`if`",
        CompoundCommand::WhileClause(_) => "`while` loops",
        CompoundCommand::UntilClause(_) => "`until` loops",
        CompoundCommand::Coprocess(_) => "`coproc`",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(command: &str) -> Program {
        match parse(command).unwrap().remove(0).work {
            Work::Pipeline(mut programs) => programs.remove(0),
            Work::Cd(_) => panic!("{command} is a cd"),
        }
    }

    fn words(command: &str) -> Vec<String> {
        first(command)
            .words
            .into_iter()
            .map(|word| word.text)
            .collect()
    }

    #[test]
    fn operators_decide_when_a_step_runs() {
        let steps = parse("a && b || c; d\ne | f # g").unwrap();
        let when: Vec<_> = steps.iter().map(|step| step.when).collect();
        use When::*;
        assert_eq!(when, [Always, AfterSuccess, AfterFailure, Always, Always]);
    }

    #[test]
    fn only_assignments_before_the_name_are_variables() {
        assert_eq!(
            first("A='1 2' B= make C=3").env,
            [("A".into(), "1 2".into()), ("B".into(), String::new())]
        );
        assert_eq!(
            words("A=1 make C='3 4' '>' out \\\n x"),
            ["make", "C=3 4", ">", "out", "x"]
        );
    }

    #[test]
    fn a_script_saved_on_windows_reads_the_same() {
        assert_eq!(parse("\u{feff}a b\r\nc\r\n"), parse("a b\nc\n"));
    }

    #[test]
    fn redirects_apply_from_left_to_right() {
        let file = || Sink::File("f".into());
        for (command, stdout, stderr) in [
            ("a", Sink::Pipe, Sink::Other),
            ("a | b", Sink::Pipe, Sink::Pipe),
            ("a 2>&1 | b", Sink::Pipe, Sink::Other),
            ("a |& b", Sink::Pipe, Sink::Other),
            ("a >&2 | b", Sink::Other, Sink::Pipe),
            ("a >f 2>&1", file(), Sink::Other),
            ("a 2>&1 >f", file(), Sink::Pipe),
            ("a &>f", file(), Sink::Other),
            ("a >>f 2>/dev/null", Sink::Append("f".into()), Sink::Discard),
            ("a 2>f", Sink::Pipe, file()),
        ] {
            assert_eq!(
                first(command).streams,
                Streams {
                    stdin: Source::Pipe,
                    stdout,
                    stderr
                },
                "{command}"
            );
        }
    }

    #[test]
    fn here_documents_become_standard_input() {
        for (command, text) in [
            (
                "a <<'E'\n$x `y` \\$ \"q\" it's\nE",
                "$x `y` \\$ \"q\" it's\n",
            ),
            ("a <<E\n\\$x \"q\" it's ~ \\n\nE\n", "$x \"q\" it's ~ \\n\n"),
            ("a <<-E\n\tx\n\tE\n", "x\n"),
            ("a <<E\nE\n", ""),
            ("a <<< 'x y'", "x y\n"),
            ("a </dev/null", ""),
        ] {
            assert_eq!(
                first(command).streams.stdin,
                Source::Bytes(text.into()),
                "{command}"
            );
        }
    }

    #[test]
    fn everything_else_is_refused_by_name() {
        for (command, name) in [
            ("a; b $HOME", "variable expansion"),
            ("a \"${x}\"", "variable expansion"),
            ("a <<E\n$x\nE", "variable expansion"),
            ("a $(b)", "command substitution"),
            ("X=`b` a", "command substitution"),
            ("a $((1))", "arithmetic"),
            ("a {b,c}", "brace expansion"),
            ("a <(b)", "process substitution"),
            ("a & b", "background"),
            ("(a)", "subshells"),
            ("{ a; }", "groups"),
            ("for x in a; do b; done", "`for`"),
            ("if a; then b; fi", "`if`"),
            ("f() { a; }", "functions"),
            ("export A=1", "`export`"),
            ("A=1", "shell variables"),
            ("! a", "negation"),
            ("a 3>f", "redirect"),
            ("a >&-", "redirect"),
            ("a >f >g", "somewhere else"),
            ("a 2>&1 >f | b", "swapping"),
            ("cd a | b", "`cd`"),
            ("a ~root", "~user"),
            ("a 'b", "not valid"),
            ("a &&", "not valid"),
            ("# a", "empty"),
        ] {
            let error = parse(command).expect_err(command);
            assert!(error.message().contains(name), "{command}: {error}");
        }
    }
}
