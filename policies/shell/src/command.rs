//! A simple command after expansion.

use crate::options::Options;

pub const GIT_VALUE_FLAGS: &str = "-C -c --git-dir --work-tree --namespace --config-env";
pub const SSH_VALUE_FLAGS: &str = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w";

pub struct Command<'a> {
    /// The program's file name, in lowercase because some file systems ignore case.
    pub program: &'a str,
    pub arguments: &'a [String],
    pub options: Options<'a>,
    pub stdin: &'a str,
}

impl<'a> Command<'a> {
    pub fn new(program: &'a str, arguments: &'a [String], stdin: &'a str) -> Self {
        let options = Options::parse(arguments, get_value_flags(program));
        Self { program, arguments, options, stdin }
    }

    pub fn get_first_operand(&self) -> &'a str {
        self.options.operands.first().copied().unwrap_or_default()
    }
}

/// Returns the flags of `program` whose value could be mistaken for an operand or for more flags.
fn get_value_flags(program: &str) -> &'static str {
    match program {
        "git" => GIT_VALUE_FLAGS,
        "ssh" => SSH_VALUE_FLAGS,
        "scp" | "sftp" => "-c -D -F -i -J -l -o -P -S",
        "rsync" => {
            "-B -e -f -T --rsh --filter --exclude --include --exclude-from --include-from \
             --files-from --password-file --bwlimit --chmod --chown --log-file --max-size \
             --min-size --port --rsync-path --timeout"
        }
        "aws" => "--body --endpoint-url --exclude --include",
        "gh" | "glab" => "-F --body --body-file --field --input --notes --notes-file",
        "grep" | "egrep" | "fgrep" => {
            "-A -B -C -d -D -e -f -m --regexp --file --include --exclude --exclude-dir \
             --exclude-from --after-context --before-context --context --max-count --label"
        }
        "rg" => {
            "-A -B -C -d -e -E -f -g -j -m -M -r -t -T --regexp --file --glob --iglob --type \
             --type-not --max-depth --max-count --after-context --before-context --context \
             --replace --sort --threads"
        }
        "cut" => "-b -c -d -f --bytes --characters --delimiter --fields",
        "sed" => "-e -f --expression --file",
        "awk" | "gawk" | "mawk" => "-e -F -f -v --file --source",
        "ls" => "-I -w --ignore",
        "sgdisk" => "-b -i --backup --info",
        "curl" => {
            "-A -b -c -C -d -D -e -E -F -H -K -m -o -r -T -u -w -x -X --data --data-ascii \
             --data-binary --data-raw --data-urlencode --json --form --upload-file --header \
             --output --output-dir --request --user --url-query --variable --cert --key --cacert \
             --max-time --connect-timeout --retry"
        }
        "wget" => {
            "-O -o -P -t -T -U --output-document --directory-prefix --post-file --body-file --header"
        }
        "cp" | "mv" | "ln" => "-t -S --target-directory",
        "install" => "-t -m -o -g --target-directory",
        "tar" => "-f -C -X --file --directory --exclude",
        "shred" | "truncate" => "-n -s --iterations --size --random-source",
        "mktemp" => "-p",
        "read" => "-d -n -N -p -t -u",
        _ => "",
    }
}
