//! A throwaway etcd and kube-apiserver on loopback.
