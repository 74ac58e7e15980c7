//! Extism through the C interface of its shared library, as its own SDKs use it. The types are those of `extism.h`.
#![expect(unsafe_code, reason = "it calls a C library")]

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{mem, ptr, slice};

use anyhow::{Result, ensure};

type Handle = *mut c_void;
type Message = *mut *mut c_char;

/// A compiled plugin. It and the library last as long as the process.
pub struct Extism {
    pub version: String,
    compiled: Handle,
    instantiate: unsafe extern "C" fn(Handle, Message) -> Handle,
    call: unsafe extern "C" fn(Handle, *const c_char, *const u8, u64) -> i32,
    output_data: unsafe extern "C" fn(Handle) -> *const u8,
    output_length: unsafe extern "C" fn(Handle) -> u64,
    free: unsafe extern "C" fn(Handle),
}

/// # Safety
/// `F` must be the type of the library's function `name`.
unsafe fn function<F>(library: Handle, name: &CStr) -> Result<F> {
    // SAFETY: the library is open, and the name ends in a NUL.
    let address = unsafe { libc::dlsym(library, name.as_ptr()) };
    ensure!(!address.is_null(), "Extism has no {name:?}");
    // SAFETY: the caller vouches for the type.
    Ok(unsafe { mem::transmute_copy(&address) })
}

impl Extism {
    /// Keeps Extism from writing compiled code into the real home folder.
    ///
    /// # Safety
    /// No other thread may have started.
    pub unsafe fn keep_no_cache() {
        // SAFETY: no other thread can be reading the environment.
        unsafe { std::env::set_var("EXTISM_CACHE_CONFIG", "") }
    }

    pub(super) fn load(library: &Path, plugin: &[u8]) -> Result<Self> {
        let path = CString::new(library.as_os_str().as_bytes())?;
        // SAFETY: each function gets the type that extism.h gives it, and pointers that outlive the call.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            ensure!(!library.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
            let version: unsafe extern "C" fn() -> *const c_char =
                function(library, c"extism_version")?;
            let compile: unsafe extern "C" fn(
                *const u8,
                u64,
                Handle,
                u64,
                bool,
                Message,
            ) -> Handle = function(library, c"extism_compiled_plugin_new")?;
            let (with_wasi, mut message) = (false, ptr::null_mut());
            let compiled = compile(
                plugin.as_ptr(),
                plugin.len() as u64,
                ptr::null_mut(),
                0,
                with_wasi,
                &mut message,
            );
            ensure!(!compiled.is_null(), "{:?}", CStr::from_ptr(message));
            Ok(Self {
                version: CStr::from_ptr(version()).to_str()?.to_owned(),
                compiled,
                instantiate: function(library, c"extism_plugin_new_from_compiled")?,
                call: function(library, c"extism_plugin_call")?,
                output_data: function(library, c"extism_plugin_output_data")?,
                output_length: function(library, c"extism_plugin_output_length")?,
                free: function(library, c"extism_plugin_free")?,
            })
        }
    }

    /// Calls `echo` on a fresh instance.
    pub fn echo(&self, text: &str) -> Result<String> {
        // SAFETY: the compiled plugin is never freed, and the output is copied before its instance is.
        unsafe {
            let mut message = ptr::null_mut();
            let instance = (self.instantiate)(self.compiled, &mut message);
            ensure!(!instance.is_null(), "{:?}", CStr::from_ptr(message));
            let status = (self.call)(instance, c"echo".as_ptr(), text.as_ptr(), text.len() as u64);
            let output = (status == 0).then(|| {
                slice::from_raw_parts(
                    (self.output_data)(instance),
                    (self.output_length)(instance) as usize,
                )
                .to_vec()
            });
            (self.free)(instance);
            ensure!(output.is_some(), "the call ended with status {status}");
            Ok(String::from_utf8(output.unwrap_or_default())?)
        }
    }
}
