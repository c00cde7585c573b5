//! Keeps ResourceQuota usage right.
