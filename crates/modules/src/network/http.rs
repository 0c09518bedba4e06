//! HTTP requests, which curl makes on the host, with the host's own routes, proxies and trusted certificates.

use std::fmt::Write;

use indexmap::IndexMap;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use quorate_base::error::{Error, Result};
use quorate_template as template;

use crate::call::{lossy, with_arguments};
use crate::host::{Fields, Source, WORKSPACE, path, switch};
use crate::{ModuleContext, Parameter};

/// The parameters that `get_url` and `uri` share.
pub const PARAMETERS: &[Parameter] = &[
    Parameter::text("url").required(),
    Parameter::map("headers"),
    Parameter::text("url_username").aliases(&["username", "user"]),
    Parameter::text("url_password").aliases(&["password"]),
    Parameter::flag("force_basic_auth"),
    Parameter::flag("force").aliases(&["thirsty"]),
    Parameter::text("http_agent"),
    Parameter::flag("use_proxy"),
    Parameter::flag("use_netrc"),
    Parameter::flag("validate_certs"),
    Parameter::flag("decompress"),
    Parameter::path("client_cert"),
    Parameter::path("client_key"),
    Parameter::list("ciphers"),
];

pub struct Request<'a> {
    call: &'a ModuleContext,
    settings: String,
    headers: Vec<(String, String)>,
    body: Option<Source<'a>>,
}

pub struct Response {
    /// -1 if no answer came, and `None` for a scheme that has no statuses.
    pub status: Option<i32>,
    pub message: String,
    /// After any redirection.
    pub url: String,
    pub redirected: bool,
    /// Of the last answer, by their names in lower case.
    pub headers: IndexMap<String, String>,
    /// From every answer on the way.
    pub cookies: IndexMap<String, String>,
    pub content: Vec<u8>,
}

impl<'a> Request<'a> {
    pub fn new(call: &'a ModuleContext, url: &str) -> Result<Self> {
        let parameters = &call.parameters;
        if !["http://", "https://", "ftp://", "file:"].iter().any(|scheme| url.to_ascii_lowercase().starts_with(scheme))
        {
            return Err(Error::input("the URL must begin with http://, https://, ftp:// or file://"));
        }
        let mut request = Self { call, settings: String::new(), headers: Vec::new(), body: None };
        let is_on = |name| parameters.optional_flag(name) != Some(false);
        // As in Ansible, the time-out is for silence and not for the whole transfer.
        let timeout = parameters.integer("timeout").unwrap_or(10).to_string();
        let agent = parameters.text("http_agent").unwrap_or("ansible-httpget");
        let password = parameters.text("url_password").unwrap_or_default();
        let login =
            parameters.text("url_username").filter(|user| !user.is_empty()).map(|user| format!("{user}:{password}"));
        let ciphers = parameters.has("ciphers").then(|| parameters.texts("ciphers").join(":"));
        let options = [
            ("url", Some(url)),
            ("user-agent", Some(agent)),
            ("connect-timeout", Some(&timeout)),
            ("speed-time", Some(&timeout)),
            ("speed-limit", Some("1")),
            ("proto-redir", Some("=http,https,ftp")),
            ("user", login.as_deref()),
            ("noproxy", (!is_on("use_proxy")).then_some("*")),
            ("cert", parameters.text("client_cert")),
            ("key", parameters.text("client_key")),
            ("cacert", parameters.text("ca_path")),
            ("unix-socket", parameters.text("unix_socket")),
            ("ciphers", ciphers.as_deref()),
        ];
        for (name, value) in options {
            value.inspect(|value| request.option(name, value));
        }
        let switches = [
            ("insecure", !is_on("validate_certs")),
            ("netrc-optional", is_on("use_netrc") && login.is_none()),
            ("anyauth", login.is_some() && !parameters.flag("force_basic_auth")),
            ("compressed", is_on("decompress")),
        ];
        switches.into_iter().filter(|&(_, on)| on).for_each(|(name, _)| request.switch(name));
        request.headers =
            parameters.map("headers").into_iter().map(|(name, value)| (name, template::text(&value))).collect();
        // An answer that is compressed anyway is decoded, but none is asked for.
        request.default_header("Accept-Encoding", "identity");
        if parameters.flag("force") {
            request.default_header("Cache-Control", "no-cache");
        }
        Ok(request)
    }

    pub fn option(&mut self, name: &str, value: &str) {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
        let _ = writeln!(self.settings, "{name} = \"{escaped}\"");
    }

    pub fn switch(&mut self, name: &str) {
        let _ = writeln!(self.settings, "{name}");
    }

    /// Sets a header unless the task did.
    pub fn default_header(&mut self, name: &str, value: &str) {
        if !self.headers.iter().any(|(given, _)| given.eq_ignore_ascii_case(name)) {
            self.headers.push((name.to_owned(), value.to_owned()));
        }
    }

    pub fn body(&mut self, body: Source<'a>) {
        self.body = Some(body);
        self.option("header", "Expect:");
    }

    /// Asks for the content only if it is newer than this file on the host.
    pub async fn unless_older_than(&mut self, path: &str) -> Result<()> {
        let seconds = self.call.script("exec stat -Lc %Y -- \"$1\"", &[path]).await?.text()?;
        if let Some(time) = seconds.trim().parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok()) {
            self.default_header("If-Modified-Since", &time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
        }
        Ok(())
    }

    /// The content goes to the file `keep_as` on the host, if that is given, and otherwise comes back.
    pub async fn send(mut self, keep_as: Option<&str>) -> Result<Response> {
        for (name, value) in std::mem::take(&mut self.headers) {
            if name.starts_with('@') || format!("{name}{value}").contains(['\r', '\n']) {
                return Err(Error::input(format!("the header {name:?} is not valid")));
            }
            self.option("header", &if value.is_empty() { format!("{name};") } else { format!("{name}: {value}") });
        }
        let script = format!("{WORKSPACE}{}", include_str!("request.sh"));
        let script =
            with_arguments(&script, &[&self.settings, switch(self.body.is_some()), keep_as.unwrap_or_default()]);
        let output = self.body.unwrap_or(Source::Bytes(&[])).feed(self.call, &script).await?;
        Ok(Response::parse(&Fields::parse(&output.stdout), lossy(&output.stderr).trim()))
    }
}

impl Response {
    fn parse(fields: &Fields, complaint: &str) -> Self {
        let summary = fields.line("summary").unwrap_or_default();
        let mut summary = summary.splitn(2, ' ');
        let code = summary.next().and_then(|code| code.parse::<i32>().ok()).unwrap_or(0);
        let mut redirected = false;
        let url = summary.next().unwrap_or_default().to_owned();

        let (mut reason, mut headers, mut cookies) =
            (String::new(), IndexMap::<String, String>::new(), IndexMap::new());
        for line in fields.line("headers").unwrap_or_default().lines() {
            if line.starts_with("HTTP/") {
                reason = line.splitn(3, ' ').nth(2).unwrap_or_default().trim().to_owned();
                redirected |= headers.contains_key("location");
                headers.clear();
            } else if let Some((name, value)) = line.split_once(':') {
                let (name, value) = (name.to_ascii_lowercase(), value.trim());
                let cookie =
                    value.split(';').next().and_then(|pair| pair.split_once('=')).filter(|_| name == "set-cookie");
                cookies.extend(cookie.map(|(name, value)| (name.to_owned(), value.to_owned())));
                headers
                    .entry(name)
                    .and_modify(|all| *all = format!("{all}, {value}"))
                    .or_insert_with(|| value.to_owned());
            }
        }
        let is_http = url.to_ascii_lowercase().starts_with("http");
        let length = headers.get("content-length").map_or("unknown", String::as_str);
        let (status, message) = match code {
            _ if fields.line("exit").as_deref() != Some("0") => {
                (Some(-1), format!("Request failed: {}", complaint.lines().next().unwrap_or_default()))
            }
            300.. if is_http => (Some(code), format!("HTTP Error {code}: {reason}")),
            _ => (is_http.then_some(code), format!("OK ({length} bytes)")),
        };
        let content = fields.bytes("content").unwrap_or_default().to_vec();
        Self { status, message, url, redirected, headers, cookies, content }
    }

    /// The name under which to store the content in a directory. The server cannot make it a path.
    pub fn file_name(&self) -> String {
        let disposition = self.headers.get("content-disposition").map_or("", String::as_str);
        let offered = disposition.split(';').find_map(|part| part.trim().strip_prefix("filename="));
        let names = offered.map(|name| path::file_name(name.trim_matches('"')).to_owned()).into_iter();
        let mut names = names.chain([name_in_url(&self.url)]);
        names.find(|name| !name.trim_matches('.').is_empty()).unwrap_or_else(|| "index.html".to_owned())
    }
}

pub fn name_in_url(url: &str) -> String {
    let parsed = url::Url::parse(url).ok();
    let decoded = percent_decode_str(parsed.as_ref().map_or("", url::Url::path)).decode_utf8_lossy();
    path::file_name(&decoded).to_owned()
}

/// A URL that can be shown.
pub fn without_password(url: &str) -> String {
    match url::Url::parse(url) {
        Ok(mut parsed) if parsed.password().is_some() => {
            let _ = parsed.set_password(Some("********"));
            parsed.into()
        }
        _ => url.to_owned(),
    }
}
