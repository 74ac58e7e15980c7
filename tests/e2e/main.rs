//! Tests of the real program and library, with real components, in temporary homes.

mod api;
mod asking;
mod audit;
mod authors;
mod commands;
mod connect;
mod doctor;
mod elicitation;
mod embedding;
mod file_gate;
mod files_plugin;
mod http;
mod installs;
mod installs_components;
mod installs_remote;
mod mcp;
mod network;
mod page;
mod programs;
mod sandbox;
mod secrets;
mod settings;
mod state;
mod support;
mod undo;
