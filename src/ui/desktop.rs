//! Opens the page in the user's browser.

use std::path::Path;
use std::process::{Command, Stdio};

/// Does nothing without a desktop. Other users can see a program's arguments, so the browser gets
/// the token through a file in the private `folder`.
pub fn open(address: &str, folder: &Path) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let opener = match cfg!(target_os = "macos") {
        true if !is_set("SSH_CONNECTION") => "open",
        false if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") => "xdg-open",
        _ => return,
    };
    let file = folder.join("open.html");
    let page = format!(r#"<!doctype html><meta http-equiv="refresh" content="0;url={address}">"#);
    let mut command = Command::new(opener);
    command.arg(&file).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    match std::fs::write(&file, page).and_then(|()| command.spawn()) {
        Ok(mut child) => drop(std::thread::spawn(move || child.wait())),
        Err(error) => tracing::warn!("cannot open a browser with {opener}: {error}"),
    }
}
