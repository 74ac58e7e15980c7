//! The small fixed vocabularies of the permission model.

/// Gives a type that has `FromStr` and `Display` its serde form and schema, as a string.
macro_rules! stored_as_text {
    ($name:ident, $schema:tt) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(from)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

macro_rules! vocabulary {
    ($(#[$meta:meta])* $name:ident as $noun:literal {
        $($(#[$doc:meta])* $variant:ident = $word:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl $name {
            /// Every value, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The word that people write.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::Invalid;

            fn from_str(word: &str) -> Result<Self, Self::Err> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(crate::Invalid::unknown($noun, word, [$($word),+])),
                }
            }
        }

        stored_as_text!($name, { "type": "string", "enum": [$($word),+] });
    };
}

vocabulary! {
    /// What happens to an action. The strictest is the greatest.
    Decision as "decision" {
        /// It goes ahead.
        Allow = "allow",
        /// It waits for the person.
        Ask = "ask",
        /// It is refused.
        Deny = "deny",
    }
}

vocabulary! {
    /// The most that a tool's call may do.
    #[derive(Default)]
    Risk as "risk" {
        /// Read files; send GET, HEAD and OPTIONS.
        Read = "read",
        /// Also create and edit files; send any method but DELETE.
        Write = "write",
        /// Also delete and overwrite; send DELETE.
        Destructive = "destructive",
        /// Also start programs.
        #[default]
        Execute = "execute",
    }
}

vocabulary! {
    /// What happens when no rule matches.
    #[derive(Default)]
    Mode as "mode" {
        /// Reading and writing in the project is allowed, and the rest asks.
        #[default]
        SafeEdit = "safe-edit",
        /// Everything within an extension's reach is allowed.
        FullControl = "full-control",
    }
}

vocabulary! {
    /// A level of access to a file.
    Access as "file operation" {
        /// Read or list it.
        Read = "read",
        /// Create it, or change it in a way that can be undone.
        Write = "write",
        /// Remove it, rename it away or overwrite it.
        Delete = "delete",
    }
}

vocabulary! {
    /// The part of the model that decided.
    By as "cause" {
        /// The built-in denies that nothing lifts.
        Floor = "floor",
        /// The active profile has no such tool.
        Profile = "profile",
        /// A deny, ask or allow rule.
        Rule = "rule",
        /// The extension's resource rules.
        Resources = "resources",
        /// The tool's risk tag.
        Risk = "risk",
        /// The extension's reach.
        Reach = "reach",
        /// Installs always ask.
        Install = "install",
        /// A protected name or address.
        Protected = "protected",
        /// Nothing else applied.
        Mode = "mode",
    }
}

vocabulary! {
    /// Where a question may be put to the person.
    AskPlace as "place to ask" {
        /// The approvals page or `approvals watch`.
        App = "app",
        /// The terminal of the running command.
        Terminal = "terminal",
        /// The MCP client.
        Client = "client",
    }
}

vocabulary! {
    /// Whether a component's instance outlives a call.
    #[derive(Default)]
    Instance as "instance" {
        /// Each call gets a new one.
        #[default]
        Fresh = "fresh",
        /// An instance may serve several calls.
        Reuse = "reuse",
    }
}

vocabulary! {
    /// What a tool's main parameter holds, and so how a rule's pattern for it is read.
    #[derive(Default)]
    Kind as "kind" {
        /// A file: the pattern is an `fs` pattern.
        Path = "path",
        /// A command: the pattern is an `exec` pattern.
        Command = "command",
        /// An address: the pattern is a `net` pattern.
        Url = "url",
        /// Anything else: the pattern is matched against the argument.
        #[default]
        Text = "text",
    }
}
