//! Makes relative paths start in the caller's folder, which Rust's `std` never asks the host for.
#![allow(unsafe_code)]

/// Sets libc's current directory to `initial-cwd`.
///
/// This runs at the start of every call. `chdir` would fetch the preopens and stat the folder,
/// which costs more than the rest of a small call and would need permission to read it.
pub extern "C" fn enter_callers_folder() {
    #[cfg(target_os = "wasi")]
    {
        use std::ffi::{CString, c_char, c_int};

        unsafe extern "C" {
            static mut __wasilibc_cwd: *mut c_char;
            fn __wasilibc_find_relpath_alloc(
                path: *const c_char,
                prefix: *mut *const c_char,
                relative: *mut *mut c_char,
                relative_len: *mut usize,
                can_realloc: c_int,
            ) -> c_int;
        }

        // libc refers to the code that applies the current directory only weakly. Unless something
        // names it, it is left out and every relative path starts at the root.
        std::hint::black_box(__wasilibc_find_relpath_alloc as *const ());

        let folder = wasip2::cli::environment::initial_cwd();
        if let Some(folder) = folder.and_then(|folder| CString::new(folder).ok()) {
            // SAFETY: a component has one thread, and libc only needs a C string that stays alive.
            // It frees the old value only if its own `chdir` allocated that.
            unsafe { __wasilibc_cwd = folder.into_raw() };
        }
    }
}
