//! `audit-proc history`.
