-- A database as schema version 1 wrote it. Never edit it: every later release must open it.
PRAGMA user_version = 1;
PRAGMA application_id = 1212765765;
BEGIN TRANSACTION;
CREATE TABLE addresses (
        address TEXT PRIMARY KEY, mac TEXT NOT NULL, last_s REAL NOT NULL, kept_s REAL NOT NULL
    ) WITHOUT ROWID;
INSERT INTO "addresses" VALUES('192.168.1.20','02:00:00:00:00:20',1700000000.59,6.03455660002509830519e-02);
INSERT INTO "addresses" VALUES('192.168.1.9','02:00:00:00:00:09',1700000000.591,6.03455660002509830519e-02);
CREATE TABLE alerts (
        number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, kept_s REAL NOT NULL, time_s REAL NOT NULL,
        kind TEXT NOT NULL, status TEXT NOT NULL, severity INTEGER NOT NULL, src_ip TEXT NOT NULL,
        dest_ip TEXT NOT NULL, mac TEXT, record TEXT NOT NULL
    );
INSERT INTO "alerts" VALUES(1,'b8a7142d5ad6855a',5.8114071000090916641e-02,1700000001.7,'scan','open',2,'192.168.1.20','192.168.1.9','02:00:00:00:00:20','{"timestamp": "2023-11-14T22:13:21.700000+0000", "event_type": "alert", "src_ip": "192.168.1.20", "dest_ip": "192.168.1.9", "proto": "TCP", "alert": {"action": "allowed", "gid": 1, "signature_id": 1900001, "rev": 1, "signature": "Port scan", "category": "Detection of a Network Scan", "severity": 2}, "hivegate": {"schema": 1, "id": "b8a7142d5ad6855a", "incident": "b8a7142d5ad6855a", "status": "open", "kind": "scan", "gateway": "test", "replayed": true, "origin": "inside", "started": "2023-11-14T22:13:20.000000+0000", "score": 0.999, "model": "flow-b6d4efaf", "summary": "192.168.1.20 tried 60 ports on 192.168.1.9 in under a second; none accepted, 60 refused", "device": {"mac": "02:00:00:00:00:20", "name": null}, "evidence": {"hosts": 1, "ports": 60, "flows": 60, "packets": 60, "bytes": 2400, "answered": 0, "seconds": 0.591, "refused": 60}}, "src_port": 50000, "dest_port": 60, "community_id": "1:OdpuO6/45/cGLQBPPeqeEAvJ7Lc="}');
INSERT INTO "alerts" VALUES(2,'6c1c6a6191045016',5.97315300001355353742e-02,1700000001.7,'scan','closed',2,'192.168.1.20','192.168.1.9','02:00:00:00:00:20','{"timestamp": "2023-11-14T22:13:21.700000+0000", "event_type": "alert", "src_ip": "192.168.1.20", "dest_ip": "192.168.1.9", "proto": "TCP", "alert": {"action": "allowed", "gid": 1, "signature_id": 1900001, "rev": 1, "signature": "Port scan", "category": "Detection of a Network Scan", "severity": 2}, "hivegate": {"schema": 1, "id": "6c1c6a6191045016", "incident": "b8a7142d5ad6855a", "status": "closed", "kind": "scan", "gateway": "test", "replayed": true, "origin": "inside", "started": "2023-11-14T22:13:20.000000+0000", "score": 0.999, "model": "flow-b6d4efaf", "summary": "192.168.1.20 tried 60 ports on 192.168.1.9 in under a second; none accepted, 60 refused", "device": {"mac": "02:00:00:00:00:20", "name": null}, "evidence": {"hosts": 1, "ports": 60, "flows": 60, "packets": 60, "bytes": 2400, "answered": 0, "seconds": 0.591, "refused": 60}}, "src_port": 50000, "dest_port": 60, "community_id": "1:OdpuO6/45/cGLQBPPeqeEAvJ7Lc="}');
CREATE TABLE devices (
        mac TEXT PRIMARY KEY, heard_name TEXT, given_name TEXT, router INTEGER NOT NULL, first_s REAL NOT NULL,
        last_s REAL NOT NULL, kept_s REAL NOT NULL
    ) WITHOUT ROWID;
INSERT INTO "devices" VALUES('02:00:00:00:00:09',NULL,NULL,0,1700000000.001,1700000000.591,6.03455660002509830519e-02);
INSERT INTO "devices" VALUES('02:00:00:00:00:20',NULL,NULL,0,1700000000.0,1700000000.59,6.03455660002509830519e-02);
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "facts" VALUES('running_s','0');
CREATE TABLE outbox (number INTEGER PRIMARY KEY);
CREATE TABLE requests (number INTEGER PRIMARY KEY AUTOINCREMENT, what TEXT NOT NULL);
CREATE TABLE rules (
        number INTEGER PRIMARY KEY AUTOINCREMENT, mac TEXT, network TEXT, peer TEXT, domain TEXT, kind TEXT,
        expires_s REAL, note TEXT, made_s REAL NOT NULL
    );
INSERT INTO "rules" VALUES(1,NULL,NULL,NULL,'example.com',NULL,NULL,NULL,1.79877880128859162335e+09);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('alerts',2);
INSERT INTO "sqlite_sequence" VALUES('rules',1);
COMMIT;
