//! What a certificate's extensions allow its key to do. webpki reads none of this from a root.

use rustls::pki_types::CertificateDer;
use yasna::{ASN1Result, Tag};

const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const ANY_PURPOSE: &[u64] = &[2, 5, 29, 37, 0];
pub(super) const SERVER_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
pub(super) const CLIENT_AUTH: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];

/// The first bytes of the optional fields `[0] version` and `[3] extensions`.
const VERSION_TAG: u8 = 0xa0;
const EXTENSIONS_TAG: u8 = 0xa3;

/// Returns whether `certificate` has `CA:TRUE`, or is of version 1, which has no extensions.
pub(super) fn may_sign_certificates(certificate: &CertificateDer<'_>) -> bool {
    let parse = || {
        let fields = parse_signed_fields(certificate)?;
        let Some(value) = find_extension(&fields, BASIC_CONSTRAINTS)? else {
            return Ok(!fields.iter().any(|field| field[0] == VERSION_TAG));
        };
        parse_sequence(&value)?
            .first()
            .map_or(Ok(false), |is_ca| yasna::parse_ber(is_ca, |reader| reader.read_bool()))
    };
    parse().unwrap_or(false)
}

/// Returns whether `certificate` has no extended key usage, or one that includes `purpose`.
pub(super) fn allows_purpose(certificate: &CertificateDer<'_>, purpose: &[u64]) -> bool {
    let parse = || -> ASN1Result<bool> {
        let fields = parse_signed_fields(certificate)?;
        let Some(value) = find_extension(&fields, EXTENDED_KEY_USAGE)? else { return Ok(true) };
        let listed =
            yasna::parse_ber(&value, |reader| reader.collect_sequence_of(|item| item.read_oid()))?;
        Ok(listed.iter().any(|oid| [purpose, ANY_PURPOSE].contains(&oid.as_ref())))
    };
    parse().unwrap_or(false)
}

/// Returns the encoded items of a `SEQUENCE`, each with its tag.
fn parse_sequence(der: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    yasna::parse_ber(der, |reader| reader.collect_sequence_of(|item| item.read_der()))
}

fn parse_signed_fields(certificate: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    parse_sequence(parse_sequence(certificate)?.first().map_or(&[], Vec::as_slice))
}

fn find_extension(fields: &[Vec<u8>], oid: &[u64]) -> ASN1Result<Option<Vec<u8>>> {
    let Some(field) = fields.iter().find(|field| field[0] == EXTENSIONS_TAG) else {
        return Ok(None);
    };
    let extensions = yasna::parse_ber(field, |reader| {
        reader.read_tagged(Tag::context(3), |list| {
            list.collect_sequence_of(|extension| {
                extension.read_sequence(|items| {
                    let oid = items.next().read_oid()?;
                    let _is_critical = items.read_optional(|item| item.read_bool())?;
                    Ok((oid, items.next().read_bytes()?))
                })
            })
        })
    })?;
    Ok(extensions.into_iter().find(|(other, _)| other.as_ref() == oid).map(|(_, value)| value))
}
