//! Resolves a path to the directory entries that determine its content.

use std::path::{Component, Path, PathBuf};

/// The same limit as in Linux.
const MAX_SYMLINKS: usize = 40;

/// Returns each symlink that `path` resolves through, followed by the file itself or by the first
/// missing component. No returned path has a symlink among its ancestors.
pub fn resolve_watch_paths(path: &Path) -> Vec<PathBuf> {
    let mut watch_paths = Vec::new();
    let mut remaining = path.to_owned();
    let mut resolved = PathBuf::new();
    while watch_paths.len() < MAX_SYMLINKS
        && let Some(component) = remaining.components().next()
    {
        match component {
            Component::ParentDir => {
                resolved.pop();
            }
            Component::CurDir => {}
            _ => resolved.push(component),
        }
        remaining = remaining.components().skip(1).collect();
        if let Ok(target) = resolved.read_link() {
            watch_paths.push(resolved.clone());
            resolved.pop();
            remaining = target.join(remaining);
        } else if !resolved.exists() {
            break;
        }
    }
    watch_paths.push(resolved);
    watch_paths
}
