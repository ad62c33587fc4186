//! A server of its own for each kind of certificate, with `psql` as the judge of what libpq does. It needs `openssl`,
//! and `initdb` and its kin.

use std::{fs, net::TcpListener, path::Path, process::Command};

use crp_postgres::Database;

/// Runs `script` in `folder`, as a user who may start a server.
fn shell(folder: &Path, script: &str) -> bool {
    let lowered = r#"[ "$(id -u)" != 0 ] || exec setpriv --reuid=nobody --regid=nogroup --clear-groups sh -ec "$0"; sh -ec "$0""#;
    let mut command = Command::new("sh");
    command
        .args(["-c", lowered, script])
        .current_dir(folder)
        .env("HOME", folder)
        .output()
        .unwrap()
        .status
        .success()
}

const CERTIFICATES: &str = "
    new() { openssl req -new -nodes -newkey rsa:2048 -subj \"/CN=$2\" -keyout $1.key -out $1.csr; }
    for name in root stranger; do
        openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=root -keyout $name.key -out $name.crt
    done
    openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -keyout own.key -out own.crt
    echo subjectAltName=DNS:localhost >names
    new modern db; new client crp; new bare localhost
    for name in modern client; do
        openssl x509 -req -in $name.csr -CA root.crt -CAkey root.key -CAcreateserial -extfile names -out $name.crt
    done
    # This is of version 1, where OpenSSL still makes those.
    openssl x509 -req -in bare.csr -CA root.crt -CAkey root.key -CAcreateserial -out bare.crt
    initdb --username crp --auth trust --no-sync data";

struct Running<'a>(&'a Path);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        shell(self.0, "pg_ctl --pgdata data stop --mode immediate");
    }
}

#[test]
fn a_connection_is_made_exactly_when_libpq_makes_it() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    assert!(shell(folder, CERTIFICATES));
    let at = folder.display();
    let mut queries = vec![String::new(), "sslmode=verify-full&sslrootcert=system".into()];
    for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] {
        queries.push(format!("sslmode={mode}"));
        let roots =
            ["root", "stranger", "own"].into_iter().filter(|_| !matches!(mode, "allow" | "prefer"));
        queries.extend(roots.map(|root| format!("sslmode={mode}&sslrootcert={at}/{root}.crt")));
    }
    queries.push(format!("sslmode=require&sslcert={at}/client.crt&sslkey={at}/client.key"));

    for (certificate, rule) in [
        ("", "host all all all trust"),
        ("modern", "hostssl all all all trust"),
        ("bare", "hostssl all all all trust"),
        ("own", "hostssl all all all trust"),
        ("modern", "hostssl all all all cert"),
    ] {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let tls = format!(
            "--ssl=on --ssl_ca_file=../root.crt --ssl_cert_file=../{certificate}.crt --ssl_key_file=../{certificate}.key"
        );
        let options = format!(
            "-h 127.0.0.1 -p {port} -k {at} {}",
            if certificate.is_empty() { "" } else { &tls }
        );
        let start = format!(
            "echo {rule} >data/pg_hba.conf; pg_ctl --pgdata data start --log log --options '{options}'"
        );
        assert!(shell(folder, &start), "{}", fs::read_to_string(folder.join("log")).unwrap());
        let (_running, mut made) = (Running(folder), 0);
        for (host, query) in ["localhost", "127.0.0.1"]
            .into_iter()
            .flat_map(|host| queries.iter().map(move |query| (host, query)))
        {
            let url = format!("postgres://crp@{host}:{port}/postgres?{query}");
            let ours = Database::connect(&url).map(drop);
            assert_eq!(
                ours.is_ok(),
                shell(folder, &format!("psql -c 'SELECT 1' '{url}'")),
                "{certificate} {url} {ours:?}"
            );
            made += usize::from(ours.is_ok());
        }
        assert!((1..2 * queries.len()).contains(&made));
    }
}
